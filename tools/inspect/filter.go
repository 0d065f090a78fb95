package inspect

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/moment"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Filter selects the messages that meet all its parts that are not nil.
type Filter struct {
	// RoutingKey, Header and Body mean what they do to "ctl browse". Header is NAME or NAME=VALUE.
	RoutingKey, Header, Body *string
	// Since and Until bound the arrival, and include their ends. Each is a time in RFC 3339, or an age such as 10m.
	Since, Until *string
	// User and Connection are the publisher's.
	User, Connection *string
}

// matcher applies a Filter.
type matcher struct {
	Filter
	content      queue.Filter
	since, until time.Time
	// unknown counts the messages that met the rest, but do not say when or from whom they came.
	unknown int64
}

// compile refuses whatever would select other messages than can have been meant.
func (f Filter) compile(now time.Time) (m *matcher, err error) {
	m = &matcher{Filter: f, content: queue.Filter{RoutingKey: f.RoutingKey}}
	var header *string
	if f.Header != nil {
		name, value, valued := strings.Cut(*f.Header, "=")
		header = &name
		m.content.Header = name
		if valued {
			m.content.HeaderValue = &value
		}
	}
	if f.Body != nil {
		m.content.Body = []byte(*f.Body)
	}
	for name, text := range map[string]*string{"header": header, "body": f.Body, "user": f.User, "connection": f.Connection} {
		if text != nil && *text == "" {
			return nil, fmt.Errorf("--%s is empty; leave it out to select every message", name)
		}
	}
	if m.since, err = parseBound("since", f.Since, now); err != nil {
		return nil, err
	}
	if m.until, err = parseBound("until", f.Until, now); err != nil {
		return nil, err
	}
	if f.Until != nil && m.until.Before(m.since) {
		return nil, errors.New("--until is before --since, so no message can match")
	}
	m.since = m.since.Truncate(time.Millisecond) // as arrivals are
	return m, nil
}

func parseBound(name string, text *string, now time.Time) (time.Time, error) {
	if text == nil {
		return time.Time{}, nil
	}
	at, err := moment.Parse(*text, now)
	if err != nil {
		return at, fmt.Errorf("--%s: %w", name, err)
	}
	return at, nil
}

func (m *matcher) isSet() bool { return m.Filter != Filter{} }

// matches must be given the whole body.
func (m *matcher) matches(line *msgline.Line) bool {
	if !m.content.Matches(&queue.Content{RoutingKey: line.RoutingKey, Properties: line.Properties, Body: line.Body}) {
		return false
	}
	byTime := m.Since != nil || m.Until != nil
	byPublisher := m.User != nil || m.Connection != nil
	if byTime && line.Arrived.IsZero() || byPublisher && line.User == "" && line.Connection == "" {
		m.unknown++
		return false
	}
	inTime := !line.Arrived.Before(m.since) && (m.Until == nil || !line.Arrived.After(m.until))
	return inTime && (m.User == nil || *m.User == line.User) && (m.Connection == nil || *m.Connection == line.Connection)
}

// noteUnknown ends a dump.
func (in *Inspector) noteUnknown(m *matcher) {
	if m.unknown > 0 {
		in.note("left out %s whose arrival or publisher is not recorded", counted(m.unknown, "message"))
	}
}
