package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/spec"
)

var (
	poolMention = regexp.MustCompile(`\bpool(?:/| ")([a-z0-9-]+)`)
	// fieldMention matches how the plan words a change that is refused or was not kept.
	fieldMention = regexp.MustCompile(`^(?:cluster|pool/\S+): (?:the provider did not keep (\S+)|(\S+) cannot change)`)
)

// locate points a finding about the live cluster at the pool or the field that its headline names.
func locate(doc *spec.Document, f finding.Finding) finding.Finding {
	if doc == nil || f.File != "" {
		return f
	}
	headline, _, _ := strings.Cut(f.Message, "\n")
	var path []string
	if pool := poolMention.FindStringSubmatch(headline); pool != nil {
		index := slices.IndexFunc(doc.Cluster.Pools, func(p spec.Pool) bool { return p.Name == pool[1] })
		if index < 0 {
			return f
		}
		path = append(path, fmt.Sprintf("pools[%d]", index))
	}
	if field := fieldMention.FindStringSubmatch(headline); field != nil {
		path = append(path, field[1]+field[2])
	}
	if path == nil {
		return f
	}
	return f.At(doc.File, doc.Line(strings.Join(path, ".")))
}
