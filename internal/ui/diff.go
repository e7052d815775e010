package ui

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/tidepool/tidepool/internal/plan"
)

var actions = []struct {
	action plan.Action
	sign   string
	style  ansi.Style
}{
	{plan.Create, "+", green},
	{plan.Adopt, ">", cyan},
	{plan.Update, "~", yellow},
	{plan.Replace, "!", red},
	{plan.Delete, "-", red},
}

var effects = map[plan.Effect]string{
	plan.Disrupts: "restarts nodes",
	plan.Replaces: "needs a replacement",
	plan.Refused:  "refused",
}

// Changes writes a plan field by field, and then its totals.
func (s Screen) Changes(changes []plan.Change) {
	if len(changes) == 0 {
		fmt.Fprintln(s, "No changes.")
		return
	}
	counts := map[plan.Action]int{}
	for _, change := range changes {
		counts[change.Action]++
		fmt.Fprintln(s, s.headline(change))
		for _, field := range change.Fields {
			fmt.Fprintln(s, "    "+s.field(change.Action, field))
		}
	}
	var totals []string
	for _, kind := range actions {
		if n := counts[kind.action]; n > 0 {
			totals = append(totals, fmt.Sprintf("%d to %s", n, kind.action))
		}
	}
	fmt.Fprintf(s, "\n%s.\n", strings.Join(totals, ", "))
}

func (s Screen) headline(change plan.Change) string {
	line := Line(fmt.Sprintf("%s %s", change.Action, change.Resource))
	for _, kind := range actions {
		if kind.action == change.Action {
			line = s.paint(kind.style, kind.sign+" "+line)
		}
	}
	if change.Destructive {
		line += " " + s.paint(red.Bold(), "[destructive]")
	}
	if change.Disruptive {
		line += " " + s.paint(yellow.Bold(), "[disruptive]")
	}
	if change.Reason != "" {
		line += " " + s.paint(faint, "("+Line(change.Reason)+")")
	}
	return line
}

func (s Screen) field(action plan.Action, field plan.Field) string {
	from, to := cmp.Or(field.From, "(unset)"), cmp.Or(field.To, "(unset)")
	if action == plan.Create {
		return Line(fmt.Sprintf("%s: %s", field.Path, to))
	}
	line := Line(fmt.Sprintf("%s: %s -> %s", field.Path, from, to))
	if effect := effects[field.Effect]; effect != "" {
		line += " " + s.paint(faint, "("+effect+")")
	}
	return line
}
