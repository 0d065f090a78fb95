package bench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxScenarioFile = 1 << 20

var (
	sectionLine = regexp.MustCompile(`^\[\s*(.*?)\s*\]\s*(?:[#;].*)?$`)
	// A value is quoted, or runs to a comment that follows a space.
	settingLine = regexp.MustCompile(`^([\pL\d_-]+)\s*=(?:\s*(?:"(.*?)"|'(.*?)'|“(.*?)”|‘(.*?)’|(.*?)))??(?:\s+[#;].*)?$`)
	plainText   = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u200b", "")
)

// readText reads a file as editors and shells save it: in UTF-8, or in
// UTF-16 with a byte order mark. Invalid UTF-8 passes unchanged.
func readText(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return "", err
	} else if int64(len(data)) > limit {
		return "", fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}

// scenarioParser reads "[name]" sections of "key = value" lines. Settings ahead
// of the first section apply to all.
type scenarioParser struct {
	common    Scenario
	scenarios []Scenario
	starts    []int          // the line of each scenario
	seen      map[string]int // the lines of this section's keys
}

func parseScenarios(path, text string) ([]Scenario, error) {
	p := scenarioParser{common: Scenario{Config: Defaults(), Warmup: time.Second, Repeats: 3}, seen: map[string]int{}}
	// In a file, a setting is a key and not a flag.
	at := func(line int, err error) error {
		return fmt.Errorf("%s:%d: %s", path, line, strings.ReplaceAll(" "+err.Error(), " --", " ")[1:])
	}
	for i, line := range strings.Split(plainText.Replace(text), "\n") {
		if err := p.line(i+1, strings.TrimSpace(line)); err != nil {
			return nil, at(i+1, err)
		}
	}
	if len(p.scenarios) == 0 {
		return nil, fmt.Errorf("%s has no scenario: start one with a line such as [name]", path)
	}
	for i, s := range p.scenarios {
		if err := s.validate(); err != nil {
			return nil, at(p.starts[i], fmt.Errorf("scenario %q: %w", s.Name, err))
		}
	}
	return p.scenarios, nil
}

func (p *scenarioParser) line(number int, line string) error {
	if line == "" || line[0] == '#' || line[0] == ';' {
		return nil
	}
	if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
		return errors.New("the file is not UTF-8 text")
	}
	if section := sectionLine.FindStringSubmatch(line); section != nil {
		s := p.common
		s.Name = section[1]
		if s.Name == "" {
			return errors.New("the scenario has no name")
		} else if i := slices.IndexFunc(p.scenarios, func(o Scenario) bool { return o.Name == s.Name }); i >= 0 {
			return fmt.Errorf("scenario %q is already on line %d", s.Name, p.starts[i])
		}
		p.scenarios = append(p.scenarios, s)
		p.starts = append(p.starts, number)
		clear(p.seen)
		return nil
	}
	setting := settingLine.FindStringSubmatch(line)
	if setting == nil { // the line is not quoted, since it could be a URL with a password
		return errors.New(`expected "[name]" or "key = value"`)
	}
	key := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(setting[1], "-")), "_", "-")
	value := strings.Join(setting[2:], "")
	if unquoted := setting[len(setting)-1]; strings.IndexAny(unquoted, `"'“‘`) == 0 {
		return fmt.Errorf("the value of %s has no closing quote, or text after it", key)
	}
	if earlier := p.seen[key]; earlier > 0 {
		return fmt.Errorf("%s is already set on line %d", key, earlier)
	}
	p.seen[key] = number
	s := &p.common
	if n := len(p.scenarios); n > 0 {
		s = &p.scenarios[n-1]
	}
	if err := s.Set(key, value); err != nil {
		return err
	} else if value == "" {
		return fmt.Errorf("%s has no value", key)
	} else if s.Repeats < 1 { // only a Scenario in Go may leave it out
		return errRepeats(s.Repeats)
	}
	return s.validateEach()
}
