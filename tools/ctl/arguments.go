package ctl

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	defaultTimeout = time.Minute
	maxPassword    = 64 << 10
)

// commonOptions are taken by every command.
var commonOptions = []struct{ short, long, about string }{
	{long: "--url=URL", about: "the HTTP API, as http[s]://USER:PASSWORD@HOST:PORT (or SILTMQ_URL)"},
	{long: "--data-dir=DIR", about: "use the owner's socket in DIR, with no login (or SILTMQ_DATA_DIR)"},
	{long: "--cacert=FILE", about: "the authorities to trust for HTTPS, in PEM"},
	{short: "-p", long: "--vhost=NAME", about: "the virtual host (default /)"},
	{short: "-q", long: "--quiet", about: "leave out informational messages"},
	{short: "-s", long: "--silent", about: "leave out informational messages and table headers"},
	{long: "--no-table-headers", about: "leave out table headers"},
	{long: "--formatter=NAME", about: "table, pretty_table, json or csv"},
	{short: "-t", long: "--timeout=SECONDS", about: "how long to wait for an answer (default 60), or infinity"},
	{short: "-n", long: "--node=NAME", about: "only for drain and revive: --url or --data-dir selects who answers"},
	{short: "-l", long: "--longnames", about: "ignored"},
	{long: "--version", about: "print the version"},
	{short: "-h", long: "--help", about: "describe the commands, or one"},
}

// options maps each spelling of an option to its long form, such as "--vhost=NAME".
type options map[string]string

func optionsOf(commands ...command) options {
	known := options{"-?": "--help"}
	add := func(short, long string) {
		name, _, _ := strings.Cut(long, "=")
		known[short] = long
		known[name] = long
	}
	for _, o := range commonOptions {
		add(o.short, o.long)
	}
	for _, m := range commands {
		for word := range strings.FieldsSeq(m.usage) {
			if strings.HasPrefix(word, "[-") || word[0] == '-' {
				forms := strings.Split(strings.Trim(word, "[]"), "|")
				add(forms[0], forms[len(forms)-1])
			}
		}
	}
	return known
}

// takeOptions records the options, wherever they stand, and returns the other words.
func (c *call) takeOptions(args []string, commands []command) (words []string, err error) {
	known := optionsOf(commands...)
	for ; len(args) > 0; args = args[1:] {
		word := args[0]
		if word == "--" {
			return append(words, args[1:]...), nil
		}
		if !isOption(word) {
			words = append(words, word)
			continue
		}
		spelling, value, attached := strings.Cut(word, "=")
		name, _, takesValue := strings.Cut(strings.TrimPrefix(known[spelling], "--"), "=")
		switch {
		case name == "" && takesPassword(commands, words):
			// The word may be the password, so the error must not repeat it.
			return nil, fail(exitUsage, "unknown option; put -- before a password that starts with a dash")
		case name == "":
			return nil, fail(exitUsage, "unknown option %s; put -- before an argument that starts with a dash", spelling)
		case c.has(name) && slices.Contains(selectors, name):
			return nil, fail(exitUsage, "%s is given more than once", spelling)
		case attached && !takesValue:
			return nil, fail(exitUsage, "%s takes no value", spelling)
		case takesValue && !attached && len(args) == 1:
			return nil, fail(exitUsage, "%s needs a value", spelling)
		case takesValue && !attached:
			args = args[1:]
			value = args[0]
		}
		c.values[name] = value
		c.vhostGiven = c.vhostGiven || name == "vhost"
	}
	return words, nil
}

// isOption is false for a negative number, and for the - that means standard input or output.
func isOption(word string) bool {
	_, err := strconv.ParseFloat(word, 64)
	isNumber := err == nil
	return strings.HasPrefix(word, "-") && word != "-" && !isNumber
}

// takesPassword reports whether words start with a command that has a password among its arguments.
func takesPassword(commands []command, words []string) bool {
	return len(words) > 0 && slices.ContainsFunc(commands, func(m command) bool {
		return m.name() == words[0] && strings.Contains(m.usage, "<password>")
	})
}

// bind checks the line against the command's usage, and names its arguments.
func (c *call) bind(m *command, words []string) error {
	misuse := func(what string) error { return fail(exitUsage, "%s; usage: %s %s", what, c.Name, m.usage) }
	known := optionsOf(*m)
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		if known["--"+name] == "" {
			return misuse("--" + name + " is not an option of this command")
		}
	}
	for word := range strings.FieldsSeq(m.usage) {
		name := strings.Trim(word, "[<>.]")
		switch option, _, _ := strings.Cut(word, "="); {
		case word[0] == '-' && !c.has(option[2:]):
			return misuse(option + " is missing")
		case !strings.Contains(word, "<"):
			// The word is part of the name, or an option.
		case len(words) == 0 && word[0] == '<':
			return misuse("<" + name + "> is missing")
		case strings.Contains(word, "..."):
			c.rest = words
			c.values[name] = strings.Join(words, ", ")
			words = nil
		case len(words) > 0:
			c.values[name] = words[0]
			words = words[1:]
		}
	}
	if len(words) > 0 {
		return misuse("too many arguments")
	}
	if !slices.Contains([]string{"", "table", "pretty_table", "json", "csv"}, c.values["formatter"]) {
		return fail(exitUsage, "the formatters are table, pretty_table, json and csv")
	}
	return c.setTimeout(m.timeout)
}

func (c *call) setTimeout(usual time.Duration) error {
	const never = 365 * 24 * time.Hour
	seconds, err := strconv.ParseFloat(c.values["timeout"], 64) // it reads "infinity" too
	switch {
	case !c.has("timeout"):
		c.timeout = max(usual, defaultTimeout)
	case seconds == -1 || seconds > never.Seconds():
		c.timeout = never
	case err == nil && seconds >= 0.001:
		c.timeout = time.Duration(seconds * float64(time.Second))
	default:
		return fail(exitUsage, "--timeout must be a positive number of seconds, or infinity")
	}
	return nil
}

func (c *call) has(name string) bool {
	_, given := c.values[name]
	return given
}

var placeholder = regexp.MustCompile(`\{[a-z-]+\}`)

// expand replaces each {name} in a template with that argument.
func (c *call) expand(template string) string {
	return placeholder.ReplaceAllStringFunc(template, func(name string) string { return c.values[strings.Trim(name, "{}")] })
}

// integer returns a whole-number option, or 0 if it was not given.
func (c *call) integer(name string) (int, error) {
	n, err := strconv.Atoi(c.values[name])
	if err != nil && c.has(name) {
		return 0, fail(exitUsage, "--%s must be a whole number", name)
	}
	return n, nil
}

// decode reads an argument as JSON. The error does not quote it, since a URI
// in it may hold a password.
func (c *call) decode(name string, into any) error {
	var checked json.RawMessage
	if err := json.Unmarshal([]byte(c.values[name]), &checked); err != nil {
		return fail(exitData, "<%s> is not valid JSON: %v", name, err)
	}
	if json.Unmarshal(checked, into) != nil {
		return fail(exitData, "<%s> is not the kind of JSON that this command takes; see its --help", name)
	}
	return nil
}

// password returns the argument of that name or else a line of standard input.
func (c *call) password() (string, error) {
	if c.has("password") {
		return c.values["password"], nil
	}
	if fd := int(c.In.Fd()); term.IsTerminal(fd) {
		_ = c.out.Flush() // Run reports a failure
		_, _ = fmt.Fprint(c.Err, "Password: ")
		defer c.warn("")
		typed, err := term.ReadPassword(fd)
		return string(typed), err
	}
	lines := bufio.NewScanner(io.LimitReader(c.In, maxPassword+1))
	lines.Buffer(nil, maxPassword)
	if !lines.Scan() || lines.Text() == "" {
		return "", fail(exitUsage, "give a password as an argument, or as a line of standard input under 64 KiB")
	}
	return lines.Text(), nil
}
