package config

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	shovelKeys = "shovels." + anyName
	maxKey     = 512
)

// entry is one key = value of a file.
type entry struct {
	key, value string
	line       int
	// cut says that a # right after the value was taken for a comment.
	cut bool
}

// parse splits a file into entries. Its errors quote no value, which could be a password.
func parse(file, text string) (entries []entry, err error) {
	for number := 1; text != ""; number++ {
		line, rest, _ := strings.Cut(text, "\n")
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			text = rest
			continue
		}
		key, value, found := strings.Cut(line, "=")
		e := entry{key: strings.TrimSpace(key), line: number}
		_, isTerm := matchKey(shovelKeys, e.key)
		switch {
		case strings.ContainsRune(line, 0):
			err = errors.New("the file is not UTF-8 text")
		case !found || e.key == "" || len(e.key) > maxKey || strings.ContainsFunc(e.key, notInKey):
			err = errors.New(`expected "key = value"`)
		case isTerm:
			after := text[len(key)+1:]
			term := strings.TrimLeftFunc(after, unicode.IsSpace)
			e.line += strings.Count(after[:len(after)-len(term)], "\n")
			e.value, rest, err = cutTerm(term)
			if err == nil {
				number = e.line + strings.Count(e.value, "\n")
			}
		default:
			e.value, e.cut, err = unquote(strings.TrimSpace(value))
		}
		if err == nil && !utf8.ValidString(e.key+e.value) {
			err = errors.New("the file is not UTF-8 text")
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, number, err)
		}
		entries = append(entries, e)
		text = rest
	}
	return entries, nil
}

func notInKey(r rune) bool {
	return r == ' ' || !unicode.IsPrint(r) || strings.ContainsRune(`#:"'{[`, r)
}

func endsLine(s string) bool {
	s = strings.TrimSpace(s)
	return s == "" || s[0] == '#'
}

// tripleQuote is RabbitMQ's for a value that is taken as it stands.
const tripleQuote = "'''"

var closingQuotes = map[rune]string{'\'': "'", '"': `"`, '“': "”", '‘': "’"}

// unquote strips quotes and a trailing comment.
func unquote(s string) (value string, cut bool, err error) {
	opening, width := utf8.DecodeRuneInString(s)
	closing, quoted := closingQuotes[opening]
	if rest, ok := strings.CutPrefix(s, tripleQuote); ok && strings.Contains(rest, tripleQuote) {
		closing = tripleQuote
		width = len(tripleQuote)
	}
	if !quoted {
		value, _, cut = strings.Cut(s, "#")
		trimmed := strings.TrimSpace(value)
		return trimmed, cut && trimmed == value, nil
	}
	for at := width; at < len(s); at++ {
		if after, ok := strings.CutPrefix(s[at:], closing); ok && endsLine(after) {
			return strings.ReplaceAll(s[width:at], `\`+closing, closing), false, nil
		}
	}
	return "", false, errors.New("the value's opening quote is not closed at its end")
}

// cutTerm takes a bracketed value off the front of s, along with the rest of
// its last line. Comments that start with # are dropped; those with % are Erlang's and stay.
func cutTerm(s string) (term, rest string, err error) {
	if !strings.HasPrefix(s, "[") {
		return "", "", errors.New("a shovel must be a list in [ and ]")
	}
	var out strings.Builder
	var quote byte
	depth := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		switch {
		case quote != 0 && c == '\\' && i+1 < len(s):
			out.WriteByte(c)
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '%' || c == '#' && !strings.HasPrefix(s[i:], "#{"):
			comment, _, _ := strings.Cut(s[i:], "\n")
			i += len(comment) - 1
			if c == '%' {
				out.WriteString(comment)
			}
			continue
		case c == '[':
			depth++
		case c == ']':
			depth--
		}
		out.WriteByte(s[i])
		if depth > 0 {
			continue
		}
		tail, rest, _ := strings.Cut(s[i+1:], "\n")
		tail, _, _ = strings.Cut(tail, "%")
		if !endsLine(strings.TrimPrefix(tail, ".")) {
			return "", "", errors.New("there is more after the ] that closes this value")
		}
		return out.String(), rest, nil
	}
	return "", "", errors.New("the [ that opens this value is never closed")
}
