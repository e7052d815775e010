package ociapi_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/provider/oke/ociapi"
)

// open makes clients for a profile of a configuration file, which send every call to the handler.
func open(t *testing.T, profile string, handler http.HandlerFunc) (*ociapi.Clients, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile, config := filepath.Join(t.TempDir(), "key.pem"), filepath.Join(t.TempDir(), "config")
	for path, content := range map[string][]byte{
		keyFile: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		config:  []byte("[DEFAULT]\ntenancy=t\nuser=u\nfingerprint=f\nkey_file=" + keyFile + "\n[second]\ntenancy=t2\nuser=u2\nfingerprint=f2\n"),
	} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env := map[string]string{"OCI_CONFIG_FILE": config, "OCI_CLI_PROFILE": profile, ociapi.EndpointVariable: server.URL}
	return ociapi.New("eu-frankfurt-1", func(name string) string { return env[name] })
}

func TestAMisspeltProfileDoesNotFallBackOnTheDefault(t *testing.T) {
	if _, err := open(t, "secnod", http.NotFound); err == nil || finding.Of(err)[0].Code != finding.CredentialsMissing {
		t.Errorf("got %v", err)
	}
}

func TestPassingFaultsAreRetriedAndADenialNamesThePermission(t *testing.T) {
	var calls atomic.Int32
	c, err := open(t, "second", func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), `keyId="t2/u2/f2"`) {
			t.Error("the call is not signed by the named profile")
		}
		switch calls.Add(1) {
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			http.Error(w, `{"code":"NotAuthorizedOrNotFound","message":"no"}`, http.StatusNotFound)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	_, err = c.Network.DeleteVcn(t.Context(), core.DeleteVcnRequest{VcnId: common.String("v")})
	err = fmt.Errorf("delete network: %w", ociapi.Explain(err))
	f := finding.Of(err)[0]
	if calls.Load() != 4 || !ociapi.NotFound(err) || f.Code != finding.PermissionDenied || !strings.Contains(f.Message, `DeleteVcn, which needs "manage virtual-network-family"`) {
		t.Errorf("after %d calls: %+v", calls.Load(), f)
	}
}
