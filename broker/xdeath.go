package broker

import (
	"bytes"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A dead letter's HiddenKeys start with a mark, a boolean that routing skips.
// Without one its x-death header is a client's, and no history: believing that
// would drop a message that is retried by hand, as if it were in a cycle.
var (
	markDied = []byte{'t', 0}
	// markRekeyed also says that the CC header no longer routes.
	markRekeyed = []byte{'t', 1}
)

func hasDied(m *queue.Content) bool { return len(m.HiddenKeys) > 0 && m.HiddenKeys[0] == markDied[0] }

// unmarked returns a client's BCC array without what would pass for a mark.
func unmarked(keys []byte) []byte {
	for len(keys) > 0 && keys[0] == markDied[0] {
		keys = keys[len(markDied):]
	}
	return keys
}

// copiesOf returns the array of the CC header, while that routes.
func copiesOf(m *queue.Content, props *wire.Properties) []byte {
	if f, ok := wire.FindField(props.Headers, "CC"); ok && f.Type == 'A' && !bytes.Equal(m.HiddenKeys, markRekeyed) {
		return f.Value
	}
	return nil
}

// recordDeath adds to the x-death history in props, which it returns, newest
// first, and drops the expiration so that the message does not die of it again.
func recordDeath(props *wire.Properties, letter *queue.Letter, from string, now time.Time) []any {
	reason := string(letter.Reason)
	exchange := string(letter.Exchange)
	var deaths []any
	diedBefore := hasDied(&letter.Content)
	if f, ok := wire.FindField(props.Headers, "x-death"); ok && diedBefore {
		value, _ := f.Decode()
		deaths, _ = value.([]any)
	}
	var death wire.Table
	deaths = slices.DeleteFunc(deaths, func(value any) bool {
		earlier, _ := value.(wire.Table)
		same := death == nil && wire.Equal(earlier["queue"], from) && wire.Equal(earlier["reason"], reason)
		if same {
			death = earlier
		}
		return same
	})
	if death == nil {
		var r router
		r.setKeys(letter.RoutingKey, copiesOf(&letter.Content, props), nil)
		keys := make([]any, len(r.keys))
		for i, key := range r.keys {
			keys[i] = string(key)
		}
		death = wire.Table{"queue": from, "reason": reason, "exchange": exchange, "routing-keys": keys, "time": wire.Timestamp(now.Unix())}
		if props.Flags&wire.FlagExpiration != 0 {
			death["original-expiration"] = string(props.Expiration)
		}
	}
	count, _ := wire.Int(death["count"])
	death["count"] = count + 1
	deaths = slices.Insert(deaths, 0, any(death))

	headers := appendFieldsExcept(nil, props.Headers, "x-death", "x-last-death-queue", "x-last-death-reason", "x-last-death-exchange")
	if !diedBefore {
		headers = appendFieldsExcept(nil, headers, "x-first-death-queue", "x-first-death-reason", "x-first-death-exchange")
	}
	headers = wire.AppendField(headers, "x-death", deaths)
	for _, prefix := range []string{"x-first-death-", "x-last-death-"} {
		if prefix == "x-last-death-" || !diedBefore {
			headers = wire.AppendField(headers, prefix+"exchange", exchange)
			headers = wire.AppendField(headers, prefix+"queue", from)
			headers = wire.AppendField(headers, prefix+"reason", reason)
		}
	}
	props.Headers = headers
	props.Flags = props.Flags&^wire.FlagExpiration | wire.FlagHeaders
	return deaths
}

// closesCycle reports whether a message would come back to a queue it died in
// with no client having rejected it since, and so would go round for ever.
func closesCycle(deaths []any, to string) bool {
	for _, value := range deaths {
		death, _ := value.(wire.Table)
		if wire.Equal(death["reason"], string(queue.Rejected)) {
			return false
		}
		if wire.Equal(death["queue"], to) {
			return true
		}
	}
	return false
}

// restoreOrigin gives a dead letter back the exchange and key with which it
// entered the queue that it last died in, and returns that queue's name, if any.
func restoreOrigin(m *queue.Content) string {
	var props wire.Properties
	if !hasDied(m) || props.Parse(m.Properties) != nil { // a client's x-death could name any queue
		return ""
	}
	field, _ := wire.FindField(props.Headers, "x-death")
	latest, _, _ := wire.NextElement(field.Value)
	if field.Type != 'A' || latest.Type != 'F' {
		return ""
	}
	exchange, _ := wire.FindField(latest.Value, "exchange")
	keys, _ := wire.FindField(latest.Value, "routing-keys")
	key, _, _ := wire.NextElement(keys.Value)
	if exchange.Type == 'S' && keys.Type == 'A' && key.Type == 'S' && max(len(exchange.Value), len(key.Value)) <= wire.MaxShortString {
		m.Exchange = exchange.Value
		m.RoutingKey = key.Value
	}
	name, _ := wire.FindField(latest.Value, "queue")
	return string(name.Value)
}
