package federation

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/link"
)

// These name both a component of parameters and a key of policies.
const (
	upstreamKey = "federation-upstream"
	setKey      = "federation-upstream-set"
)

const (
	// everyUpstream is the set that need not be defined.
	everyUpstream = "all"
	unset         = -1
	// maxMilliseconds is ten years, the most that brokers take for a TTL.
	maxMilliseconds = 315_360_000_000
)

// upstream is a parameter's value, with the defaults filled in.
type upstream struct {
	uris   []link.URI
	author string

	exchange, queue, consumerTag      string
	ackMode, queueType, cleanupMode   string
	prefetch, reconnectDelay, maxHops int64
	expires, messageTTL               int64
	trustUserID                       bool
}

// fields is a JSON object whose values are yet to be decoded.
type fields map[string]json.RawMessage

func validator(check func(meta.Parameter) error) func(meta.Parameter) error {
	return func(p meta.Parameter) error {
		if err := check(p); err != nil {
			// RabbitMQ's clients look for the first two words.
			return &broker.Error{Kind: broker.Invalid, Text: "Validation failed: " + err.Error()}
		}
		return nil
	}
}

func (f *Federation) checkUpstream(p meta.Parameter) error {
	u, err := parseUpstream(p)
	if err != nil {
		return err
	}
	return f.checkAuthor(p.Author, &u)
}

func (f *Federation) checkSet(p meta.Parameter) error {
	members, err := parseSet(p)
	for _, m := range members {
		err = cmp.Or(err, f.checkAuthor(p.Author, &m.own))
	}
	return err
}

// checkAuthor refuses settings that would lend the node's rights to an author.
func (f *Federation) checkAuthor(author string, u *upstream) error {
	if u.trustUserID && !link.Privileged(f.broker, author, "impersonator") {
		return errors.New("'trust-user-id' needs the tag administrator or impersonator")
	}
	if err := link.CheckCertificates(f.broker, author, u.uris); err != nil {
		return fmt.Errorf("'uri' %w", err)
	}
	return nil
}

func parseUpstream(p meta.Parameter) (upstream, error) {
	u := upstream{
		author: p.Author, ackMode: string(link.OnConfirm), queueType: broker.ClassicType,
		prefetch: 1000, reconnectDelay: 5, maxHops: 1, expires: unset, messageTTL: unset,
	}
	var given fields
	if json.Unmarshal(p.Value, &given) != nil {
		return u, errors.New("an upstream must be a JSON object")
	}
	raw := make([]string, 1)
	err := json.Unmarshal(given["uri"], &raw[0])
	if err != nil {
		err = json.Unmarshal(given["uri"], &raw)
	}
	if err != nil || len(raw) == 0 {
		return u, errors.New("'uri' is required, as a string or a list of strings")
	}
	for _, text := range raw {
		uri, err := link.ParseURI(text, p.VHost)
		if err != nil {
			return u, fmt.Errorf("'uri': %w", err)
		}
		u.uris = append(u.uris, uri)
	}
	delete(given, "uri")
	err = u.override(given)
	return u, err
}

// override applies the settings that a member of a set may have too.
func (u *upstream) override(given fields) error {
	settings := map[string]func(json.RawMessage) error{
		"exchange":              text(&u.exchange),
		"queue":                 text(&u.queue),
		"consumer-tag":          text(&u.consumerTag),
		"ack-mode":              text(&u.ackMode, string(link.OnConfirm), string(link.OnPublish), string(link.NoAck)),
		"queue-type":            text(&u.queueType, broker.ClassicType, "quorum"),
		"resource-cleanup-mode": text(&u.cleanupMode, "default", "never"),
		"prefetch-count":        number(&u.prefetch, 0, math.MaxUint16),
		"reconnect-delay":       number(&u.reconnectDelay, 0, math.MaxInt32),
		"max-hops":              number(&u.maxHops, 1, math.MaxInt16),
		"expires":               number(&u.expires, 1, maxMilliseconds),
		"message-ttl":           number(&u.messageTTL, 0, maxMilliseconds),
		"trust-user-id":         flag(&u.trustUserID),
		// These mean nothing here, and are taken so that RabbitMQ's definitions load.
		"ha-policy":        text(new(string)),
		"bind-nowait":      flag(new(bool)),
		"channel-use-mode": text(new(string), "multiple", "single"),
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		set := settings[key]
		if set == nil {
			return fmt.Errorf("%.64q is not a setting here", key)
		}
		if value := given[key]; string(value) != "null" {
			if err := set(value); err != nil {
				return fmt.Errorf("'%s' must be %w", key, err)
			}
		}
	}
	return nil
}

func text(into *string, choices ...string) func(json.RawMessage) error {
	return func(value json.RawMessage) error {
		err := json.Unmarshal(value, into)
		if len(choices) > 0 && (err != nil || !slices.Contains(choices, *into)) {
			return fmt.Errorf("one of %q", choices)
		}
		if err != nil || len(*into) > wire.MaxShortString {
			return fmt.Errorf("a string of at most %d bytes", wire.MaxShortString)
		}
		return nil
	}
}

func number(into *int64, least, most int64) func(json.RawMessage) error {
	return func(value json.RawMessage) error {
		if json.Unmarshal(value, into) != nil || *into < least || *into > most {
			return fmt.Errorf("a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func flag(into *bool) func(json.RawMessage) error {
	return func(value json.RawMessage) error {
		if json.Unmarshal(value, into) != nil {
			return errors.New("true or false")
		}
		return nil
	}
}

// member is an upstream's name, and the settings that a set changes.
type member struct {
	name      string
	overrides fields
	// own holds just the overrides, and the set's author.
	own upstream
}

func parseSet(p meta.Parameter) (members []member, err error) {
	if p.Name == everyUpstream {
		return nil, fmt.Errorf("the set '%s' always holds every upstream, and cannot be defined", everyUpstream)
	}
	var list []fields
	if json.Unmarshal(p.Value, &list) != nil || list == nil {
		return nil, errors.New(`an upstream set must be a list such as [{"upstream": "name"}]`)
	}
	for i, given := range list {
		m := member{overrides: given, own: upstream{author: p.Author}}
		if json.Unmarshal(given["upstream"], &m.name) != nil || m.name == "" {
			return nil, fmt.Errorf("member %d: 'upstream' is required, as a string", i+1)
		}
		delete(given, "upstream")
		if err := m.own.override(given); err != nil {
			return nil, fmt.Errorf("member %d: %w", i+1, err)
		}
		members = append(members, m)
	}
	return members, nil
}
