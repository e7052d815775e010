package kube_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/kube"
)

func TestAccessChoosesAContextOrListsThem(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	text := "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\ncontexts: [{name: shop, context: {cluster: c}}]\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if config, err := (kube.Access{Kubeconfig: file, Context: "shop"}).Config(); err != nil || config.Host != "https://127.0.0.1:1" {
		t.Errorf("got %v, %v", config, err)
	}
	for _, name := range []string{"", "other"} {
		_, err := kube.Access{Kubeconfig: file, Context: name}.Config()
		if got := finding.Of(err); len(got) != 1 || got[0].Fix != "pass --context with one of: shop" {
			t.Errorf("context %q: got %+v", name, got)
		}
	}
}
