package mgmt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document is JSON text, or a part of some that can say where it lies.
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
	// The decoder would replace such a byte, and so change a name.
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

// fileHeader is what a file says about itself.
type fileHeader struct {
	// version is that of the RabbitMQ which wrote the file.
	version      string
	product      string
	nameIsChosen bool
}

// readHeader passes over values of the wrong type, since all are only hints.
func readHeader(members []member) (h fileHeader) {
	for _, m := range members {
		switch m.key {
		case "rabbit_version", "rabbitmq_version":
			_ = json.Unmarshal(m.text(), &h.version)
		case "product_name":
			_ = json.Unmarshal(m.text(), &h.product)
		case chosenNameKey:
			_ = json.Unmarshal(m.text(), &h.nameIsChosen)
		}
	}
	return h
}

// read adds a file's items, or says where it is malformed.
func (in *importer) read(content []byte) error {
	file, err := parseDocument(content)
	if err != nil {
		return err
	}
	members := file.members()
	in.header = readHeader(members)
	recognised := len(members) == 0 || in.header.version != ""
	for _, m := range members {
		rank := slices.IndexFunc(sections, func(s section) bool { return s.key == m.key })
		if rank >= 0 {
			recognised = true
			if err := in.readSection(rank, m.document); err != nil {
				return err
			}
		} else if m.text()[0] == '[' && m.key != "limits" && m.key != "tags" && len(m.members()) > 0 { // those two describe one vhost's export
			in.items = append(in.items, importItem{Kind: "section", Name: m.key, Reason: "definitions have no such section"})
		}
	}
	if !recognised {
		return file.faultAt(0, "these are not definitions: there is no section such as 'queues' or 'users'")
	}
	return nil
}

func (in *importer) readSection(rank int, list document) error {
	s := &sections[rank]
	if string(list.text()) == "null" {
		return nil
	} else if list.text()[0] != '[' {
		return list.faultAt(0, "'%s' must be an array", s.key)
	}
	for i, element := range list.members() {
		first := len(in.items)
		if err := s.read(in, element.text()); err != nil {
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				err = fmt.Errorf("'%s' cannot be a JSON %s", fieldName(wrong), wrong.Value)
			}
			return element.faultAt(0, "%s[%d]: %v", s.key, i, err)
		}
		for j := first; j < len(in.items); j++ {
			item := &in.items[j]
			item.rank = rank
			if in.into != "" && !s.inVHost {
				item.Reason = "it is not part of one vhost; import the file without naming a vhost"
			}
		}
	}
	return nil
}
