package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Table writes rows under a header, in aligned columns. A column that is empty
// in every row is left out.
func (s Screen) Table(header []string, rows [][]string) {
	lines := make([]strings.Builder, len(rows)+1)
	for column, title := range header {
		cells := []string{title}
		for _, row := range rows {
			cells = append(cells, Line(row[column]))
		}
		if !slices.ContainsFunc(cells[1:], func(cell string) bool { return cell != "" }) {
			continue
		}
		width := 0
		for _, cell := range cells {
			width = max(width, ansi.StringWidth(cell))
		}
		for i, cell := range cells {
			lines[i].WriteString(cell + strings.Repeat(" ", width-ansi.StringWidth(cell)+2))
		}
	}
	for i := range lines {
		line := strings.TrimRight(lines[i].String(), " ")
		if i == 0 {
			line = s.paint(faint, line)
		}
		fmt.Fprintln(s, line)
	}
}
