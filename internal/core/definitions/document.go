package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document is a stretch of a JSON file. It keeps the whole file, so that an
// error can give a line and a column.
type document struct {
	whole      []byte
	start, end int
}

func (d document) text() []byte { return d.whole[d.start:d.end] }

func (d document) faultAt(offset int, format string, args ...any) error {
	before := d.whole[:d.start+offset]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("line %d, column %d: %s", line, column, fmt.Sprintf(format, args...))
}

// parseDocument checks that content is one JSON object.
func parseDocument(content []byte) (document, error) {
	content, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), content) // it cannot fail
	d := document{whole: content, end: len(content)}
	// The decoder would replace an invalid byte, and so change a name.
	for at := 0; at < len(content); {
		r, size := utf8.DecodeRune(content[at:])
		if r == utf8.RuneError && size == 1 {
			return d, d.faultAt(at, "this is not UTF-8; save the file in that encoding")
		}
		at += size
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(content, &struct{}{})); ok {
		return d, d.faultAt(max(int(syntax.Offset)-1, 0), "not valid JSON: %v", syntax)
	}
	d.start = len(content) - len(bytes.TrimLeft(content, " \t\r\n"))
	if content[d.start] != '{' {
		return d, d.faultAt(0, "definitions must be a JSON object")
	}
	return d, nil
}

// member is one value of an object or an array.
type member struct {
	// key is empty in an array.
	key string
	document
}

// members splits an object or an array, which parseDocument has found valid.
func (d document) members() (members []member) {
	decoder := json.NewDecoder(bytes.NewReader(d.text()))
	opening, _ := decoder.Token()
	var value json.RawMessage
	for decoder.More() {
		var m member
		if opening == json.Delim('{') {
			key, _ := decoder.Token()
			m.key, _ = key.(string)
		}
		if decoder.Decode(&value) != nil {
			break
		}
		end := d.start + int(decoder.InputOffset())
		m.document = document{whole: d.whole, start: end - len(value), end: end}
		members = append(members, m)
	}
	return members
}
