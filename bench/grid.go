package bench

import (
	"io"
	"strings"
	"text/tabwriter"

	"github.com/siltmq/siltmq/internal/base/printable"
)

// grid is a table whose first row is its heading.
type grid [][]string

func (g grid) text() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range g {
		_, _ = io.WriteString(w, joinCells(row, "\t", printable.Text)+"\n") // to memory
	}
	_ = w.Flush()
	return text.String()
}

var markdownMarks = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`, "*", `\*`, "_", `\_`, "`", "\\`", "&", `\&`, "~", `\~`)

func markdownText(text string) string { return markdownMarks.Replace(printable.Text(text)) }

func (g grid) markdown() string {
	var text strings.Builder
	for i, row := range g {
		text.WriteString("| " + joinCells(row, " | ", markdownText) + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return text.String()
}

func joinCells(row []string, separator string, escape func(string) string) string {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = escape(cell)
	}
	return strings.Join(cells, separator)
}
