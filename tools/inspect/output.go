package inspect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/siltmq/siltmq/internal/base/printable"
)

// jsonText returns value on one line that is safe to print.
func jsonText(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return printable.JSON(string(encoded)), err
}

// print writes value as JSON, or else the text that render makes.
func (in *Inspector) print(value any, render func(*page)) error {
	if in.JSON {
		line, err := jsonText(value)
		if err == nil {
			_, err = io.WriteString(in.Out, line+"\n")
		}
		return err
	}
	var p page
	render(&p)
	_, err := p.WriteTo(in.Out)
	return err
}

// page collects text.
type page struct{ bytes.Buffer }

func (p *page) line(format string, args ...any) { _, _ = fmt.Fprintf(p, format+"\n", args...) }

// table aligns each column to the left or right, as its letter in align says.
func (p *page) table(align string, rows [][]string) {
	widths := make([]int, len(align))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			width := widths[i]
			if align[i] == 'l' {
				width = -width
			}
			cells[i] = fmt.Sprintf("%*s", width, cell)
		}
		p.line("%s", strings.TrimRight(strings.Join(cells, "  "), " "))
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return humanize.Comma(n) + " " + noun + "s"
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
