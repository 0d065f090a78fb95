package message

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// Departure is where and when a message is dead-lettered.
type Departure struct {
	// Queue is the one that it leaves, and Exchange the one that it goes to.
	Queue, Exchange string
	// Key replaces all its routing keys, unless it is nil.
	Key  []byte
	Time time.Time
}

// History is the entries of an x-death header, newest first.
type History []any

// DeadLetter returns a letter as it is republished, and updates p, which Read gave.
// The expiration is dropped, so that the message does not die of it again.
//
// An x-death header counts as history only if the envelope says that the message
// has died. Believing a client's would drop a message that is retried by hand, as
// if it were in a cycle.
func DeadLetter(letter *queue.Letter, p *wire.Properties, at *Departure) (queue.Message, History) {
	diedBefore := letter.Death != envelope.Alive
	var history History
	if f, ok := wire.FindField(p.Headers, "x-death"); ok && diedBefore {
		value, _ := f.Decode()
		history, _ = value.([]any)
	}
	history, death := history.take(at.Queue, letter.Reason)
	if death == nil {
		death = newDeath(letter, p, at)
	}
	count, _ := wire.Int(death["count"])
	death["count"] = count + 1
	history = slices.Insert(history, 0, any(death))

	headers := AppendFieldsExcept(nil, p.Headers, "x-death", "x-last-death-queue", "x-last-death-reason", "x-last-death-exchange")
	if !diedBefore {
		headers = AppendFieldsExcept(nil, headers, "x-first-death-queue", "x-first-death-reason", "x-first-death-exchange")
	}
	headers = wire.AppendField(headers, "x-death", []any(history))
	if !diedBefore {
		headers = appendSummary(headers, "x-first-death-", letter, at)
	}
	p.Headers = appendSummary(headers, "x-last-death-", letter, at)
	p.Flags = p.Flags&^wire.FlagExpiration | wire.FlagHeaders

	m := Resend(letter.Content, p)
	rewrite(&m.Content, p)
	m.Exchange = []byte(at.Exchange)
	m.Death = max(m.Death, envelope.Died)
	if at.Key != nil {
		m.RoutingKey = at.Key
		m.HiddenKeys = nil
		m.Death = envelope.Rekeyed
	}
	return m, history
}

// take removes the entry of earlier deaths in a queue for a reason, and returns it or nil.
func (h History) take(from string, reason queue.Reason) (History, wire.Table) {
	for i, value := range h {
		death, _ := value.(wire.Table)
		if wire.Equal(death["queue"], from) && wire.Equal(death["reason"], string(reason)) {
			return slices.Delete(h, i, i+1), death
		}
	}
	return h, nil
}

func newDeath(letter *queue.Letter, p *wire.Properties, at *Departure) wire.Table {
	keys := []any{string(letter.RoutingKey)}
	for _, key := range AppendKeys(nil, Copies(&letter.Content, p)) {
		keys = append(keys, string(key))
	}
	death := wire.Table{
		"queue": at.Queue, "reason": string(letter.Reason), "exchange": string(letter.Exchange),
		"routing-keys": keys, "time": wire.Timestamp(at.Time.Unix()),
	}
	if p.Flags&wire.FlagExpiration != 0 {
		death["original-expiration"] = string(p.Expiration)
	}
	return death
}

func appendSummary(headers []byte, prefix string, letter *queue.Letter, at *Departure) []byte {
	headers = wire.AppendField(headers, prefix+"exchange", string(letter.Exchange))
	headers = wire.AppendField(headers, prefix+"queue", at.Queue)
	return wire.AppendField(headers, prefix+"reason", string(letter.Reason))
}

// ClosesCycle reports whether a message would come back to a queue it died in
// with no client having rejected it since, and so would go round for ever.
func (h History) ClosesCycle(to string) bool {
	for _, value := range h {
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

// RestoreAddress gives a dead letter back the exchange and key with which it
// entered the queue that it last died in, and returns that queue's name, if any.
func RestoreAddress(m *queue.Content) string {
	var props wire.Properties
	if m.Death == envelope.Alive || Parse(m, &props) != nil { // a client's x-death could name any queue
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
