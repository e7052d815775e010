package ociapi

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/common/auth"

	"github.com/tidepool/tidepool/internal/finding"
)

// credentials prefers a key that the environment names, then an identity that
// it asks for, then the SDK's own chain.
func credentials(region string, getenv func(string) string) (common.ConfigurationProvider, error) {
	file, profile := cmp.Or(getenv("OCI_CONFIG_FILE"), getenv("OCI_CLI_CONFIG_FILE")), getenv("OCI_CLI_PROFILE")
	var key common.ConfigurationProvider
	var err error
	switch {
	case getenv("OCI_CLI_KEY_FILE") != "" || getenv("OCI_CLI_KEY_CONTENT") != "":
		key, err = fromVariables(region, getenv)
	case file != "" || profile != "":
		key, err = fromFile(cmp.Or(file, filepath.Join(cmp.Or(getenv("HOME"), getenv("USERPROFILE")), ".oci", "config")), cmp.Or(profile, "DEFAULT"))
	case strings.EqualFold(getenv("OCI_USE_WORKLOAD_IDENTITY"), "true"):
		workload, err := auth.OkeWorkloadIdentityConfigurationProvider()
		return workload, unusable(err)
	case strings.EqualFold(getenv("OCI_USE_INSTANCE_PRINCIPAL"), "true"):
		instance, err := auth.InstancePrincipalConfigurationProvider()
		return instance, unusable(err)
	default:
		key = common.DefaultConfigProvider()
	}
	if err != nil {
		return nil, unusable(err)
	}
	// The SDK would follow such a profile to the metadata address.
	if kind, err := key.AuthType(); err == nil && (kind.AuthType == common.InstancePrincipal || kind.AuthType == common.InstancePrincipalDelegationToken) {
		return nil, finding.CredentialsMissing.Errorf("the OCI profile asks for an instance principal, which tidepool takes from no profile").
			Fixf("set OCI_USE_INSTANCE_PRINCIPAL=true and name no profile or file, or choose a profile with an API key").Err()
	}
	return inRegion{key, region}, nil
}

func fromVariables(region string, getenv func(string) string) (common.ConfigurationProvider, error) {
	key := getenv("OCI_CLI_KEY_CONTENT")
	if key == "" {
		content, err := os.ReadFile(getenv("OCI_CLI_KEY_FILE"))
		if err != nil {
			return nil, errors.New("the file that OCI_CLI_KEY_FILE names cannot be read")
		}
		key = string(content)
	}
	passphrase := getenv("OCI_CLI_PASSPHRASE")
	return common.NewRawConfigurationProvider(getenv("OCI_CLI_TENANCY"), getenv("OCI_CLI_USER"), region, getenv("OCI_CLI_FINGERPRINT"), key, &passphrase), nil
}

// fromFile lets a profile inherit from DEFAULT. Unlike the SDK, it does not
// fall back on DEFAULT, perhaps another tenancy, when the profile is misspelt.
func fromFile(path, profile string) (common.ConfigurationProvider, error) {
	named, err := common.ConfigurationProviderFromFileWithProfile(path, profile, "")
	if err != nil {
		return nil, err
	}
	if _, err := named.AuthType(); err != nil {
		return nil, err
	}
	inherited, err := common.ConfigurationProviderFromFile(path, "")
	if err != nil {
		return nil, err
	}
	return common.ComposingConfigurationProvider([]common.ConfigurationProvider{named, inherited})
}

// inRegion puts the spec's region in place of the profile's, which may be absent.
type inRegion struct {
	common.ConfigurationProvider
	region string
}

func (p inRegion) Region() (string, error) { return p.region, nil }

func unusable(err error) error {
	if err == nil {
		return nil
	}
	return finding.CredentialsMissing.Errorf("found no usable OCI credentials\n%v", err).
		Fixf("put an API key in ~/.oci/config, or name a file and profile with OCI_CONFIG_FILE and OCI_CLI_PROFILE").Err()
}
