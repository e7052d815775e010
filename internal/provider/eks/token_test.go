package eks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestTheTokenIsARequestToSTSThatIsSignedForThisCluster(t *testing.T) {
	p := openAgainst(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a token must cost no call") }))
	token, err := p.Token(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	encoded, prefixed := strings.CutPrefix(token.Value, "k8s-aws-v1.")
	address, err := base64.RawURLEncoding.DecodeString(encoded)
	if !prefixed || err != nil {
		t.Fatalf("%q is not the prefix and unpadded base64url: %v", token.Value, err)
	}
	signed, err := url.Parse(string(address))
	if err != nil {
		t.Fatal(err)
	}
	query := signed.Query()
	for key, want := range map[string]string{"Action": "GetCallerIdentity", "Version": "2011-06-15", "X-Amz-Expires": "60", "X-Amz-SignedHeaders": "host;x-k8s-aws-id"} {
		if got := query.Get(key); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	date, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	if life := token.Expires.Sub(date); err != nil || life < 10*time.Minute || life >= 15*time.Minute {
		t.Errorf("it is used for %s of the 15 minutes that EKS grants: %v", life, err)
	}

	// Signature Version 4, worked by hand.
	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")
	request := fmt.Sprintf("GET\n/\n%s\nhost:%s\nx-k8s-aws-id:shop\n\nhost;x-k8s-aws-id\n%x", query.Encode(), signed.Host, sha256.Sum256(nil))
	scope := []string{date.Format("20060102"), "eu-west-1", "sts", "aws4_request"}
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", query.Get("X-Amz-Date"), strings.Join(scope, "/"), sha256.Sum256([]byte(request)))
	sum := []byte("AWS4secret")
	for _, part := range append(scope, text) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(part))
		sum = mac.Sum(nil)
	}
	if want := fmt.Sprintf("%x", sum); signature != want {
		t.Errorf("the signature is %s, want %s", signature, want)
	}
}
