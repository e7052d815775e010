package spec

import (
	"embed"
	"fmt"

	"github.com/tidepool/tidepool/internal/finding"
)

//go:embed starters/*.yaml
var starters embed.FS

// Starter returns a commented spec for the provider.
func Starter(p Provider) ([]byte, error) {
	text, err := starters.ReadFile("starters/" + string(p) + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("there is no provider %s; choose %s", finding.Quote(string(p)), finding.OneOf(Providers()))
	}
	return text, nil
}
