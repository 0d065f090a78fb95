package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Placeholders can refer to each other, so a small file could otherwise ask for
// any amount of memory or stack.
const (
	maxExpandedSize = 64 << 10
	maxNesting      = 64
)

var (
	placeholder     = regexp.MustCompile(`\$\([^)]*\)`)
	filePlaceholder = regexp.MustCompile(`^\$\(<(.+)\)$`)
	// secretKey matches the keys, ours or RabbitMQ's, whose values may hold a password.
	secretKey = regexp.MustCompile(`pass|secret|token|^shovels\.`)
	// termToken matches a comment or a quoted text in an Erlang term.
	termToken  = regexp.MustCompile(`(?s)%[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)
	termEscape = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`, "\n", `\n`)
)

// expander fills in the placeholders of one file by the rules of cuttlefish,
// which reads rabbitmq.conf:
//
//   - A value that is nothing but $(<FILE) is the content of that file.
//   - $(NAME) is the value of the file's key NAME, or else of the variable NAME.
//   - What is filled in may hold placeholders too. Quotes do not protect one.
//
// Its errors quote no value, and name a placeholder only where it cannot be a
// piece of a password.
type expander struct {
	// dir is where relative file names start.
	dir       string
	values    map[string]string
	lookupEnv func(string) (string, bool)
	// done keeps what each name stands for, so that each is worked out once.
	done map[string]expansion
	// open holds the names that are being worked out, to find cycles.
	open map[string]bool
}

// expansion is a text with its placeholders filled in.
type expansion struct {
	text string
	// secret says that some of it came from a secret key.
	secret bool
}

func newExpander(file string, entries []entry, lookupEnv func(string) (string, bool)) *expander {
	x := &expander{
		dir: filepath.Dir(file), lookupEnv: lookupEnv,
		values: map[string]string{}, done: map[string]expansion{}, open: map[string]bool{},
	}
	for _, e := range entries {
		x.values[e.key] = e.value
	}
	return x
}

// key returns the value of one of the file's keys.
func (x *expander) key(key string) (expansion, error) {
	written := x.values[key]
	secret := secretKey.MatchString(key)
	file := filePlaceholder.FindStringSubmatch(written)
	if file == nil {
		isOnePlaceholder := placeholder.FindString(written) == written
		result, err := x.fill(written, !secret || isOnePlaceholder)
		result.secret = result.secret || secret
		return result, err
	}
	content, err := x.readValue(strings.TrimSpace(file[1]))
	if err != nil {
		return expansion{}, err
	}
	result, err := x.fill(content, false)
	if err != nil {
		return expansion{}, fmt.Errorf("in %s: %w", written, err)
	}
	result.secret = result.secret || secret
	return result, nil
}

// readValue returns a file's content without the end of its last line.
func (x *expander) readValue(path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(x.dir, path)
	}
	data, err := readBounded(path, maxExpandedSize)
	if err != nil {
		return "", err
	}
	content := strings.TrimSuffix(toUTF8(data), "\n")
	return strings.TrimSuffix(content, "\r"), nil
}

// fill replaces each $(NAME) in text. With mayQuote, an error says which failed.
func (x *expander) fill(text string, mayQuote bool) (expansion, error) {
	var out strings.Builder
	secret := false
	end := 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		written := text[at[0]:at[1]]
		value, err := x.name(nameIn(written))
		if err != nil && mayQuote {
			return expansion{}, fmt.Errorf("%q: %w", written, err)
		} else if err != nil {
			return expansion{}, fmt.Errorf("a $(...) within the value: %w", err)
		}
		out.WriteString(text[end:at[0]])
		out.WriteString(value.text)
		if out.Len() > maxExpandedSize {
			return expansion{}, fmt.Errorf("its placeholders make the value larger than %d KiB", maxExpandedSize>>10)
		}
		secret = secret || value.secret
		end = at[1]
	}
	out.WriteString(text[end:])
	if !utf8.ValidString(out.String()) {
		return expansion{}, errors.New("the value is not UTF-8 text")
	}
	return expansion{text: out.String(), secret: secret}, nil
}

func nameIn(placeholder string) string {
	return strings.Trim(placeholder[len("$("):len(placeholder)-len(")")], " ")
}

// name returns what $(name) stands for.
func (x *expander) name(name string) (expansion, error) {
	if value, known := x.done[name]; known {
		return value, nil
	}
	if x.open[name] {
		return expansion{}, errors.New("it refers to itself")
	}
	if len(x.open) == maxNesting {
		return expansion{}, fmt.Errorf("placeholders are nested more than %d deep", maxNesting)
	}
	x.open[name] = true
	defer delete(x.open, name)
	value, err := x.lookUp(name)
	if err == nil {
		x.done[name] = value
	}
	return value, err
}

func (x *expander) lookUp(name string) (expansion, error) {
	if _, isKey := x.values[name]; isKey {
		return x.key(name)
	}
	if strings.HasPrefix(name, "<") {
		return expansion{}, errors.New("a $(<FILE) must be the whole value of a key")
	}
	text, isSet := x.lookupEnv(name)
	if !isSet {
		return expansion{}, errors.New("no key of this file and no environment variable has that name")
	}
	return x.fill(text, false)
}

// term fills in the placeholders within the quotes of an Erlang term. What it
// puts there is escaped, so it cannot end the quotes or move a line.
func (x *expander) term(term string) (string, error) {
	var problem error
	size := 0
	fillOne := func(written string) string {
		if problem != nil {
			return ""
		}
		var value expansion
		value, problem = x.fill(written, false)
		size += len(value.text)
		if size > maxExpandedSize {
			problem = fmt.Errorf("its placeholders stand for more than %d KiB", maxExpandedSize>>10)
		}
		return termEscape.Replace(value.text)
	}
	filled := termToken.ReplaceAllStringFunc(term, func(token string) string {
		if token[0] == '%' {
			return token
		}
		return placeholder.ReplaceAllStringFunc(token, fillOne)
	})
	return filled, problem
}
