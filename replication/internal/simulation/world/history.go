//go:build simulation

package world

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// A history is what clients saw of the messages for one destination: a queue,
// or the queues that its messages move through. world.mu guards it, and is held
// while its functions run.
type history struct {
	*world
	subject  string
	messages []*message
	// replicated says that no minority may confirm its messages.
	replicated bool
	// mayRefuse and mayReturn say whether a nack or a return is right. Nil means never.
	mayRefuse, mayReturn func(*message) bool
	// excuse returns the reason that justifies a confirmed message's absence, if there is one.
	excuse func(*message) string
	// checkDelivery returns what is wrong with a delivery, before it is added to its message.
	checkDelivery func(*message, *delivery) error
}

func always(*message) bool { return true }

// An outcome is the answer to a publish.
type outcome string

const (
	unanswered outcome = "unanswered"
	confirmed  outcome = "confirmed"
	refused    outcome = "nacked"
	returned   outcome = "returned"
	rolledBack outcome = "rolled back"
)

type message struct {
	history       *history
	id, words     int
	exchange, key string
	properties    wire.Properties
	// wait is its time to live or its delay.
	wait time.Duration

	session        *session
	sent, answered moment
	outcome        outcome
	deliveries     []*delivery
	// acked is when a consumer first sent an acknowledgement, and rejected likewise.
	acked, rejected moment
	// rotten says that its only copy was damaged.
	rotten bool
	// twins stand for it in the histories of its other queues. damaged says that any copy of any was.
	twins   []*message
	damaged bool
}

type delivery struct {
	message     *message
	at          moment
	to          *session
	queue       string
	tag         uint64
	redelivered bool
	// place is the message's place in its queue, where the consumer can know that.
	place uint64
	// death is the last reason for which it was dead-lettered.
	death string
}

func (a *actor) newHistory() *history {
	h := &history{world: a.world, subject: a.subject}
	a.locked(func() { a.histories = append(a.histories, h) })
	return h
}

// newMessage returns a persistent message that has yet to be sent.
func (a *actor) newMessage(h *history, exchange, key string) *message {
	m := &message{history: h, words: 2 + a.random.IntN(60), exchange: exchange, key: key, outcome: unanswered}
	m.properties = wire.Properties{Flags: wire.FlagDeliveryMode, DeliveryMode: wire.Persistent}
	if a.bulky.Load() {
		m.words = 3000
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	m.id = len(a.messages)
	a.messages = append(a.messages, m)
	h.messages = append(h.messages, m)
	return m
}

func (m *message) body() []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(m.id)), m.words)
}

// messageOf returns nil unless body is that of a message. It needs mu.
func (w *world) messageOf(body []byte) *message {
	if len(body) < 8 {
		return nil
	}
	if id := binary.BigEndian.Uint64(body); id < uint64(len(w.messages)) && bytes.Equal(body, w.messages[id].body()) {
		return w.messages[id]
	}
	return nil
}

// String tells the message's story.
func (m *message) String() string {
	story := []string{fmt.Sprintf("key %q, sent through %s at %.3f", m.key, m.session.node.name, m.sent.Seconds()), string(m.outcome)}
	if m.answered != 0 {
		story[1] += fmt.Sprintf(" at %.3f", m.answered.Seconds())
	}
	for _, d := range m.deliveries[max(0, len(m.deliveries)-4):] {
		story = append(story, fmt.Sprintf("delivered from %s through %s at %.3f", d.queue, d.to.node.name, d.at.Seconds()))
	}
	if m.rejected != 0 {
		story = append(story, fmt.Sprintf("rejected at %.3f", m.rejected.Seconds()))
	}
	if m.acked != 0 {
		story = append(story, fmt.Sprintf("acked at %.3f", m.acked.Seconds()))
	}
	return fmt.Sprintf("message %d (%s)", m.id, strings.Join(story, ", "))
}

// violated reports what is wrong with m, with the history up to a little after its last event.
func (m *message) violated(format string, args ...any) {
	last := max(m.sent, m.answered)
	if n := len(m.deliveries); n > 0 {
		last = max(last, m.deliveries[n-1].at)
	}
	m.history.violate(m.history.subject, last+5*time.Second, "%v %s", m, fmt.Sprintf(format, args...))
}

// answer records the answer to a publish. It needs mu.
func (m *message) answer(o outcome) {
	for _, twin := range m.twins {
		twin.answer(o)
	}
	m.outcome = o
	m.answered = m.history.now()
	since := moment(m.session.node.minoritySince.Load())
	sentToMinority := since != 0 && since < m.sent
	if o == confirmed && m.history.replicated && sentToMinority {
		m.violated("was confirmed by a minority")
	}
}

// deliver records a delivery, and checks what can be known of it at once. It needs mu.
func (h *history) deliver(d *delivery, body []byte) {
	m := h.messageOf(body)
	if m == nil || m.sent == 0 {
		h.violate(h.subject, d.at, "%s delivered a body that nobody sent: %.40x", d.queue, body)
	}
	m = m.twinIn(h)
	var err error
	if m.history != h && !h.isFromDeletedQueue(m, d) {
		err = fmt.Errorf("came from %s, where it was not routed", d.queue)
	} else if h.checkDelivery != nil {
		err = h.checkDelivery(m, d)
	}
	d.message = m
	m.deliveries = append(m.deliveries, d)
	if err != nil {
		m.violated("%v", err)
	}
}

// isFromDeletedQueue reports whether a message came from an earlier queue of the
// same name, which a node lets clients drain until it has heard of the deletion.
func (h *history) isFromDeletedQueue(m *message, d *delivery) bool {
	return m.key == d.queue && slices.ContainsFunc(h.journal.named(d.queue), func(q *incarnation) bool {
		heard := q.deletedOn[d.to.node.name]
		sentInItsLife := q.created < m.sent && m.sent < q.deleted
		deliveredUnaware := heard == 0 || d.at < heard+time.Millisecond // it may have been on its way
		return sentInItsLife && deliveredUnaware
	})
}

func (h *history) excuseFor(m *message) string {
	if h.excuse == nil {
		return ""
	}
	return h.excuse(m)
}

// owed returns the confirmed messages that are neither settled nor excused. It needs mu.
func (h *history) owed() (owed []*message) {
	for _, m := range h.messages {
		if m.outcome == confirmed && m.acked == 0 && h.excuseFor(m) == "" {
			owed = append(owed, m)
		}
	}
	return owed
}

func (h *history) isSettled() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.owed()) == 0
}

func (w *world) settled() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.histories {
		if owed := h.owed(); len(owed) > 0 {
			return fmt.Errorf("%s is owed %d messages", h.subject, len(owed))
		}
	}
	return nil
}

// auditConservation requires each confirmed message to be settled, or gone for a reason.
func (w *world) auditConservation() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.histories {
		if owed := h.owed(); len(owed) > 0 {
			owed[0].violated("is lost or stuck, with %d more", len(owed)-1)
		}
		for _, m := range h.messages {
			w.counts["messages: "+string(m.outcome)]++
			w.counts["deliveries"] += len(m.deliveries)
			if m.outcome == confirmed && m.acked == 0 {
				w.counts["messages: confirmed and gone: "+h.excuse(m)]++
			}
		}
	}
}

// auditDrops requires that the nodes dropped nothing for a reason that no workload gives them. It needs mu.
func (w *world) auditDrops() {
	for i, count := range w.harm.dropped {
		reason := drops.Reason(i)
		if count == 0 {
			continue
		}
		w.counts["dropped: "+reason.String()] += int(count)
		isBrokersOwn := w.mix.watches() && (reason == drops.EventBacklog || reason == drops.TraceBacklog)
		isAskedFor := w.mix.rewinds() && (reason == drops.Expired || reason == drops.Rejected)
		if !isBrokersOwn && !isAskedFor && !slices.Contains([]drops.Reason{drops.QueueDeleted, drops.Damaged, drops.Purged, drops.MaxLength}, reason) {
			w.violate(faultSubject, w.now(), "the nodes dropped %d messages as %v", count, reason)
		}
	}
}

// auditAnswers checks the answers other than confirms. It needs mu.
func (h *history) auditAnswers() {
	allows := func(may func(*message) bool, m *message) bool { return may != nil && may(m) }
	for i, m := range h.messages {
		switch {
		case (m.outcome == returned || m.outcome == rolledBack) && len(m.deliveries) > 0:
			m.violated("was delivered all the same")
		case m.outcome == returned && !allows(h.mayReturn, m):
			m.violated("was not routed, though its queue and binding had been answered")
		case m.outcome == refused && !allows(h.mayRefuse, m) && !m.session.node.forgotten.Load():
			// A broker that closes a connection nacks what was waiting.
			wentOn := slices.ContainsFunc(h.messages[i:], func(later *message) bool { return later.session == m.session && later.outcome == confirmed })
			if wentOn || !m.session.evicted {
				m.violated("was refused for no reason")
			}
		}
	}
}
