package shovel

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxDepth bounds the nesting of terms, and so the parser's stack.
const maxDepth = 32

type erlangKind int

const (
	atomTerm erlangKind = iota
	textTerm            // a string or a binary
	numberTerm
	listTerm
	tupleTerm
)

// erlangTerm is a value in the part of Erlang's syntax that RabbitMQ's configuration files use.
type erlangTerm struct {
	kind erlangKind
	line int
	// value is a string, an int64 or a float64. Lists and tuples have items instead.
	value any
	items []erlangTerm
}

// lineError is a fault at a line of the file.
type lineError struct {
	line int
	text string
}

func (e *lineError) Error() string { return e.text }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line: line, text: fmt.Sprintf(format, args...)}
}

// scanner never quotes the text in an error: a misplaced quote can make a
// password look like anything.
type scanner struct {
	rest string
	line int
}

var (
	bareAtom = regexp.MustCompile(`^[a-z][A-Za-z0-9_@]*`)
	numeral  = regexp.MustCompile(`^[-+]?[0-9]+(_[0-9]+)*(\.[0-9]+([eE][-+]?[0-9]+)?)?`)
)

// parseErlang reads text, which starts at the given line, as one term.
func parseErlang(text string, line int) (erlangTerm, error) {
	s := &scanner{rest: text, line: line}
	t, err := s.value(0)
	s.skipSpace()
	if err == nil && s.rest != "" {
		err = errorAt(s.line, "there is more after the end of the term")
	}
	return t, err
}

func (s *scanner) skipSpace() {
	inComment := false
	for ; s.rest != ""; s.rest = s.rest[1:] {
		switch c := s.rest[0]; {
		case c == '\n':
			s.line++
			inComment = false
		case c == '%':
			inComment = true
		case !inComment && c != ' ' && c != '\t' && c != '\r':
			return
		}
	}
}

func (s *scanner) take(token string) (found bool) {
	s.skipSpace()
	s.rest, found = strings.CutPrefix(s.rest, token)
	return found
}

func (s *scanner) value(depth int) (t erlangTerm, err error) {
	s.skipSpace()
	t.line = s.line
	switch {
	case depth > maxDepth:
		err = errorAt(s.line, "terms are nested more than %d deep", maxDepth)
	case s.take("["):
		t.kind = listTerm
		t.items, err = s.items("]", depth)
	case s.take("{"):
		t.kind = tupleTerm
		t.items, err = s.items("}", depth)
	case s.take("<<"):
		t.kind = textTerm
		t.value, err = s.text()
		if err == nil {
			s.take("/utf8")
			if !s.take(">>") {
				err = errorAt(s.line, `a binary must be of the form <<"text">>`)
			}
		}
	case strings.HasPrefix(s.rest, `"`):
		t.kind = textTerm
		t.value, err = s.text()
	case s.take("'"):
		t.value, err = s.quoted('\'')
	case bareAtom.MatchString(s.rest):
		name := bareAtom.FindString(s.rest)
		t.value = name
		s.rest = s.rest[len(name):]
	default:
		t.kind = numberTerm
		t.value, err = s.number()
	}
	return t, err
}

func (s *scanner) items(closing string, depth int) (items []erlangTerm, err error) {
	for !s.take(closing) {
		if items != nil && !s.take(",") {
			return nil, errorAt(s.line, "expected a comma or %s", closing)
		}
		item, err := s.value(depth + 1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// text joins adjacent strings, as Erlang does.
func (s *scanner) text() (string, error) {
	var joined strings.Builder
	for s.take(`"`) {
		part, err := s.quoted('"')
		if err != nil {
			return "", err
		}
		joined.WriteString(part)
	}
	return joined.String(), nil
}

// quoted reads what follows an opening quote.
func (s *scanner) quoted(quote byte) (string, error) {
	// Each escape stands for the character at the same place in meanings.
	const escapes = `nrts\"'`
	const meanings = "\n\r\t \\\"'"
	var out []byte
	opened := s.line
	for i := 0; ; i++ {
		if i == len(s.rest) {
			return "", errorAt(opened, "a quote is never closed")
		}
		c := s.rest[i]
		switch {
		case c == quote:
			s.rest = s.rest[i+1:]
			return string(out), nil
		case c == '\n':
			s.line++
		case c == '\\' && i+1 < len(s.rest):
			i++
			at := strings.IndexByte(escapes, s.rest[i])
			if at < 0 {
				return "", errorAt(s.line, "a backslash must be followed by one of %s", escapes)
			}
			c = meanings[at]
		}
		out = append(out, c)
	}
}

func (s *scanner) number() (value any, err error) {
	digits := numeral.FindString(s.rest)
	if digits == "" {
		return nil, errorAt(s.line, "expected a list, tuple, string, binary, atom or number")
	}
	s.rest = s.rest[len(digits):]
	digits = strings.ReplaceAll(digits, "_", "")
	if strings.Contains(digits, ".") {
		value, err = strconv.ParseFloat(digits, 64)
	} else {
		value, err = strconv.ParseInt(digits, 10, 64)
	}
	if err != nil {
		return nil, errorAt(s.line, "a number is too large")
	}
	return value, nil
}

// pair reads {key, value}, AMQP's {key, type, value}, or a lone atom, which is
// short for {atom, true}.
func (t erlangTerm) pair() (key string, value erlangTerm, ok bool) {
	if t.kind == atomTerm {
		return t.value.(string), erlangTerm{kind: atomTerm, line: t.line, value: "true"}, true
	}
	n := len(t.items)
	namesAType := n == 3 && t.items[1].kind == atomTerm
	if t.kind == tupleTerm && (n == 2 || namesAType) {
		key, ok = t.items[0].value.(string)
		return key, t.items[n-1], ok
	}
	return "", erlangTerm{}, false
}

// each visits a list of pairs, and makes visit's errors name the key and its line.
func (t erlangTerm) each(visit func(key string, value erlangTerm) error) error {
	if t.kind != listTerm {
		return errorAt(t.line, "expected a list of {key, value}")
	}
	for _, item := range t.items {
		key, value, ok := item.pair()
		if !ok || item.kind == tupleTerm && item.items[0].kind != atomTerm {
			return errorAt(item.line, "expected {key, value}, with an atom for the key")
		}
		if err := visit(key, value); err != nil {
			return withLine(err, item.line, key)
		}
	}
	return nil
}
