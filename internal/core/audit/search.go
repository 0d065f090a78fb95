package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Query selects events. A field that is zero selects all.
type Query struct {
	VHost, Name, User string
	// Type is a whole type, or its first words, such as "queue".
	Type string
	// Text is looked for in all of an event, in any case.
	Text string
	// Since and Until are in Unix milliseconds, and both included.
	Since, Until int64
	// Limit is how many of the newest are wanted. It must be positive.
	Limit int
	// Visible, if set, hides events. It may also blank their fields, which Text then does not find.
	Visible func(*Event) bool `json:"-"`
}

// Search returns the newest events that match, newest first.
func (t *Trail) Search(q Query) (events []Event) {
	t.mu.Lock()
	chunks := t.chunks
	t.mu.Unlock()
	s := newSearch(q)
	for _, pair := range chunks {
		found := s.scan(nil, pair[1].lines)
		events = append(events, s.scan(found, pair[0].lines)...)
	}
	return Newest(events, q.Limit)
}

// Newest sorts events, newest first, and keeps up to limit.
func Newest(events []Event, limit int) []Event {
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(b.Time, a.Time) })
	return events[:min(len(events), limit)]
}

// search is a Query made ready, so that most lines are ruled out without being decoded.
type search struct {
	Query
	// parts must all be in a line, and text in its lower case.
	parts [][]byte
	text  []byte
}

func newSearch(q Query) *search {
	s := &search{Query: q, text: bytes.ToLower(escaped(q.Text))}
	for _, field := range [][2]string{{"name", q.Name}, {"user", q.User}, {"vhost", q.VHost}, {"type", q.Type}} {
		if field[1] != "" {
			s.parts = append(s.parts, append([]byte(`"`+field[0]+`":"`), escaped(field[1])...))
		}
	}
	return s
}

// escaped returns text as it stands in a line.
func escaped(text string) []byte {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return quoted[1 : len(quoted)-1]
}

// scan adds the matches among lines to found, newest first, up to the limit. It skips damaged lines.
func (s *search) scan(found []Event, lines []byte) []Event {
	for len(lines) > 0 && len(found) < s.Limit {
		start := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
		line := lines[start:]
		lines = lines[:start]
		if !s.mayMatch(line) {
			continue
		}
		var e Event
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.UseNumber()
		if decoder.Decode(&e) == nil && s.matches(&e) {
			found = append(found, e)
		}
	}
	return found
}

// mayMatch relies on the time being an event's first field.
func (s *search) mayMatch(line []byte) bool {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(`{"time":`)), []byte(","))
	time, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil || time < s.Since || s.Until != 0 && time > s.Until {
		return false
	}
	for _, part := range s.parts {
		if !bytes.Contains(line, part) {
			return false
		}
	}
	return s.hasText(line)
}

func (s *search) hasText(line []byte) bool {
	return len(s.text) == 0 || bytes.Contains(bytes.ToLower(line), s.text)
}

func (s *search) matches(e *Event) bool {
	is := func(want, value string) bool { return want == "" || want == value }
	ofType := is(s.Type, e.Type) || strings.HasPrefix(e.Type, strings.TrimSuffix(s.Type, ".")+".")
	return ofType && is(s.VHost, e.VHost) && is(s.Name, e.Name) && is(s.User, e.User) && s.shows(e)
}

func (s *search) shows(e *Event) bool {
	switch {
	case s.Visible == nil:
		return true
	case !s.Visible(e):
		return false
	}
	shown, _ := json.Marshal(e) // it came from JSON
	return s.hasText(shown)
}
