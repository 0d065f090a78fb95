package printable

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestEscapes(t *testing.T) {
	for _, c := range []struct{ text, want, unambiguous string }{
		{`"größe" 'x' 🐇`, `"größe" 'x' 🐇`, `"größe" 'x' 🐇`},
		{"a\n\x1b[2J\x7f", `a\n\x1b[2J\x7f`, `a\n\x1b[2J\x7f`},
		{"\u009b\u202e\U000e0001", `\u009b\u202e\U000e0001`, `\u009b\u202e\U000e0001`},
		{"\x9b\ufffd", "\\x9b\ufffd", "\\x9b\ufffd"},
		{`a\n`, `a\n`, `a\\n`},
	} {
		if got := Text(c.text); got != c.want {
			t.Errorf("Text(%q) = %s, want %s", c.text, got, c.want)
		}
		if got := Unambiguous(c.text); got != c.unambiguous {
			t.Errorf("Unambiguous(%q) = %s, want %s", c.text, got, c.unambiguous)
		}
	}
}

func isVisible(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
}

func TestAnyTextBecomesVisible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		once := Text(rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		if !isVisible(once) || Text(once) != once {
			t.Fatalf("escaped once %q, twice %q", once, Text(once))
		}
	})
}

func TestJSONKeepsItsValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		encoded, _ := json.Marshal(text)
		escaped := JSON(string(encoded))
		var decoded string
		if err := json.Unmarshal([]byte(escaped), &decoded); err != nil || decoded != text || !isVisible(escaped) {
			t.Fatalf("%q decodes to %q: %v", escaped, decoded, err)
		}
	})
}
