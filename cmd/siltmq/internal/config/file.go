package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize = 4 << 20
	// maxProblems bounds the report on a file that is no configuration at all.
	maxProblems = 10
	// typoEdits is how close to a key of ours another must be to count as a
	// typo, even in a family of keys that is ignored.
	typoEdits = 2
)

// readBounded returns the content of a file of at most limit bytes.
func readBounded(path string, limit Size) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(data) > int(limit) {
		return nil, fmt.Errorf("%s is larger than %s", path, marshal(limit))
	}
	return data, err
}

// toUTF8 drops a byte order mark, and decodes the UTF-16 that one may announce.
// Invalid UTF-8 passes unchanged, so that its reader can refuse it.
func toUTF8(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it cannot fail
	return string(text)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode returns a configuration file's text, with LF line ends.
func decode(data []byte) string { return lineEnds.Replace(toUTF8(data)) }

func (c *Config) readFile(path string, lookupEnv func(string) (string, bool)) error {
	data, err := readBounded(path, maxFileSize)
	if err != nil {
		return fmt.Errorf("cannot read the configuration: %w", err)
	}
	entries, err := parse(path, decode(data))
	if err != nil {
		return err
	}
	// Of a repeated key the last counts, as in RabbitMQ.
	last := map[string]int{}
	for i, e := range entries {
		last[e.key] = i
	}
	var problems []error
	settings := c.settings()
	x := newExpander(path, entries, lookupEnv)
	for i, e := range entries {
		if last[e.key] != i || len(problems) == maxProblems {
			continue
		}
		if err := c.applyEntry(settings, x, path, e); err != nil {
			problems = append(problems, fmt.Errorf("%s:%d: %w", path, e.line, err))
		}
	}
	// RabbitMQ serves no plain HTTP when its file asks only for HTTPS.
	if _, asked := last["management.ssl.port"]; asked && c.origins["http-listen"] == "" {
		c.HTTPListen = ""
		c.origins["http-listen"] = c.origins["https-listen"]
	}
	// An HTTPS host alone leaves plain HTTP on loopback, where no fallback may widen it.
	if _, asked := last["management.ssl.ip"]; asked && c.origins["http-listen"] == "" {
		c.origins["http-listen"] = defaultOrigin
	}
	c.Seed.WrittenUser = x.values["default_user"]
	c.Seed.WrittenPassword = x.values["default_pass"]
	return errors.Join(problems...)
}

func (c *Config) applyEntry(settings []setting, x *expander, file string, e entry) error {
	if name, ok := matchKey(shovelKeys, e.key); ok {
		term, err := x.term(e.value)
		if err != nil {
			return fmt.Errorf("%s: %w", e.key, err)
		}
		c.Shovels[name] = Term{Text: term, File: file, Line: e.line}
		return nil
	}
	var ours []alias
	for _, s := range settings {
		for _, a := range s.keys() {
			name, ok := matchKey(a.pattern, e.key)
			if !ok {
				ours = append(ours, a)
				continue
			}
			err := c.applyAlias(s, a, x, name, file, e)
			if err != nil && !a.lenient {
				return fmt.Errorf("%s: %w", e.key, err)
			} else if err != nil {
				c.Unused = append(c.Unused, fmt.Sprintf("%s: %v", e.key, err))
			}
			return nil
		}
	}
	return c.applyForeign(ours, x, e)
}

func (c *Config) applyAlias(s setting, a alias, x *expander, name, file string, e entry) error {
	if s.secret && e.cut {
		return errors.New("a # starts a comment; put a password that has one in single quotes")
	}
	value, err := x.key(e.key)
	if err != nil {
		return err
	}
	filled := value.text != e.value
	if value.text == "" && s.kind != "pattern" {
		if filled {
			return errors.New("the value is empty once its placeholders are filled in")
		}
		return errors.New("the value is missing")
	}
	before := s.get()
	first := c.origins[s.flag] == ""
	text, err := a.edit(edit{name: name, value: value.text, current: before, first: first})
	if err == nil {
		err = s.set(text)
	}
	switch {
	case err != nil && filled && !s.secret:
		// The usual error quotes the value, which may be a secret in the wrong place.
		return fmt.Errorf("what %q stands for is not a valid %s (%s)", e.value, s.kind, s.help)
	case err != nil:
		return err
	case a.weak && !first:
		return s.set(before)
	}
	c.origins[s.flag] = fmt.Sprintf("%s:%d", file, e.line)
	if a.lenient {
		c.lenientKeys[c.origins[s.flag]] = e.key
	}
	if filled && value.secret {
		c.hidden[s.flag] = true
	}
	return nil
}

// applyForeign deals with a key that sets nothing here. The placeholders of one
// that is ignored are not looked at.
func (c *Config) applyForeign(aliases []alias, x *expander, e entry) error {
	var ours, tolerated []string
	for _, a := range aliases {
		if a.lenient {
			tolerated = append(tolerated, a.pattern)
		} else {
			ours = append(ours, a.pattern)
		}
	}
	known := slices.Concat(ours, tolerated, meaningless)
	for _, r := range refusals {
		if matchesAny(r.patterns, e.key) {
			return r.check(x, e.key)
		}
		known = append(known, r.patterns...)
	}
	if _, edits := nearest(ours, e.key); edits <= typoEdits {
		known = ours
	} else if matchesAny(meaningless, e.key) {
		c.Ignored = append(c.Ignored, e.key)
		return nil
	}
	suggestion, _ := nearest(known, e.key)
	return fmt.Errorf("unknown key %s; the nearest is %s", e.key, suggestion)
}
