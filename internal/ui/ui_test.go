package ui

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/plan"
)

// record runs a reporter on a fake clock, and returns what it wrote.
func record(t *testing.T, screen Screen, work func(p *Progress)) string {
	var out strings.Builder
	screen.Writer = &out
	synctest.Test(t, func(*testing.T) {
		p := NewProgress(screen)
		work(p)
		p.Close()
	})
	return out.String()
}

func same(t *testing.T, want, got string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPlainProgressShowsTheLatestDetailWithoutFlooding(t *testing.T) {
	got := record(t, Screen{}, func(p *Progress) {
		p.Start("quick").End(nil)
		slow := p.Start("slow")
		time.Sleep(2 * time.Second)
		for n := range 1000 {
			slow.Update(fmt.Sprintf("%d nodes", n))
		}
		time.Sleep(70 * time.Second)
		slow.End(errors.New("late"))
		slow.End(nil)
	})
	same(t, `✓ quick (0.0s)
… slow (1.0s)
… slow: 999 nodes (6.0s)
… slow: 999 nodes (1m6s)
✗ slow: 999 nodes (1m12s)
`, got)
}

func TestOpenStepsFitTheTerminalAndAreErased(t *testing.T) {
	got := record(t, Screen{Size: func() (int, int) { return 24, 5 }}, func(p *Progress) {
		for n := range 6 {
			p.Start(fmt.Sprintf("step %d with a very long title", n))
		}
		p.Note("a note")
	})
	same(t, "a note\n⠋ step 0 with a… (0.0s)\n⠋ step 1 with a… (0.0s)\n  and 4 more\n\r"+ansi.CursorUp(3)+ansi.EraseScreenBelow, got)
}

func TestNothingIsDrawnDuringAQuestion(t *testing.T) {
	got := record(t, Screen{Size: func() (int, int) { return 80, 24 }}, func(p *Progress) {
		p.Start("step")
		p.Pause()
		time.Sleep(time.Minute)
	})
	same(t, "", got)
}

func TestOutsideTextPutsNoControlCodeOnTheScreen(t *testing.T) {
	const text = "a\x1b[2J\r\a\u009b\u202eb"
	got := record(t, Screen{}, func(p *Progress) {
		step := p.Start(text)
		step.Update(text)
		step.End(errors.New(text))
		p.Note(text)
		p.Finding(finding.OperationFailed.Errorf("%s", text).Fixf("%s", text).At(text, 1))
		p.screen.Linef("%s", text)
		p.screen.Heading(text)
		p.screen.Table([]string{"A"}, [][]string{{text}})
		for _, action := range []plan.Action{plan.Create, plan.Update} {
			p.screen.Changes([]plan.Change{{Action: action, Resource: text, Reason: text, Fields: []plan.Field{{Path: text, From: text, To: text}}}})
		}
	})
	if strings.ContainsAny(got, "\x1b\r\a\u009b\u202e") || !strings.Contains(got, `a\x1b[2J`) {
		t.Errorf("got %q", got)
	}
}

func TestTableAlignsWideTextAndDropsEmptyColumns(t *testing.T) {
	var out strings.Builder
	Screen{Writer: &out}.Table([]string{"POOL", "NOTE", "MAX"}, [][]string{{"日本語", "", "3"}, {"a\nb", "", "10"}})
	same(t, "POOL    MAX\n日本語  3\na b     10\n", out.String())
}

func TestDiffMarksWhatIsDestructiveOrDisruptive(t *testing.T) {
	changes := []plan.Change{
		{Action: plan.Create, Resource: "pool/new", Fields: []plan.Field{{Path: "max", To: "3"}}},
		{Action: plan.Update, Resource: "pool/web", Disruptive: true, Fields: []plan.Field{{Path: "kubernetes", To: `"1.34"`, Effect: plan.Disrupts}}},
		{Action: plan.Delete, Resource: "pool/old", Destructive: true, Reason: "not in the spec"},
	}
	var plain, colored strings.Builder
	Screen{Writer: &plain}.Changes(changes)
	same(t, `+ create pool/new
    max: 3
~ update pool/web [disruptive]
    kubernetes: (unset) -> "1.34" (restarts nodes)
- delete pool/old [destructive] (not in the spec)

1 to create, 1 to update, 1 to delete.
`, plain.String())

	Screen{Writer: &colored, Color: true}.Changes(changes)
	same(t, plain.String(), ansi.Strip(colored.String()))
	if colored.String() == plain.String() {
		t.Error("a colour screen got no colour")
	}
}
