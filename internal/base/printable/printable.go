// Package printable makes users' text safe to show in a terminal, by escaping
// all that the terminal would act on or hide. It keeps no state.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text escapes invisible characters and stray bytes as Go would, and so returns
// one line. It leaves backslashes alone, so that escaping twice does no harm.
func Text(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if stray := r == utf8.RuneError && size == 1; stray || !unicode.IsGraphic(r) {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// Unambiguous is Text with backslashes doubled, so that no two texts look alike.
func Unambiguous(text string) string { return Text(strings.ReplaceAll(text, `\`, `\\`)) }

// Cell is Text for a CSV file. It puts an apostrophe before text that a
// spreadsheet would run as a formula.
func Cell(text string) string {
	text = Text(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

// JSON escapes the invisible characters that JSON allows in its strings, such as
// U+009B. The result decodes to the same value.
func JSON(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if r <= '~' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
