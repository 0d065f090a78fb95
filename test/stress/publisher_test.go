//go:build linux && (tools || soak)

package stress

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	flushSize     = 256 << 10
	rollbackEvery = 8 // transactions
)

// publisher sends its share of a flow's messages, each once: what a kill leaves
// unanswered stays so, and the audit allows it either fate.
type publisher struct {
	run  *run
	flow *flow
	next int // the next message to send
	// nextBurst waits until more may be sent, and says how many; none ends the publisher.
	nextBurst func() int

	conn     atomic.Pointer[client.Conn]
	sent     atomic.Int64
	answered atomic.Int64 // messages whose fate is as well known as it will be
	done     atomic.Bool
	bursts   int

	// These belong to one channel, and change under the flow's lock.
	byTag       []int // messages, from tag 1
	oldest      int   // all of byTag before it are answered
	outstanding int
	allAnswered chan struct{}
}

func (p *publisher) work() {
	p.run.connected("publisher of "+p.flow.name, p.publish)
	p.done.Store(true)
}

// blocked returns the reason that the broker gave, or "".
func (p *publisher) blocked() string {
	conn := p.conn.Load()
	if conn == nil || conn.Err() != nil {
		return ""
	}
	reason, _ := conn.Blocked()
	return reason
}

func (p *publisher) publish(conn *client.Conn) error {
	p.conn.Store(conn)
	p.byTag, p.oldest, p.outstanding, p.allAnswered = nil, 0, 0, make(chan struct{}, 1)
	ch, err := conn.Channel(p.run.ctx, client.Handler{Confirm: p.confirm})
	if err != nil {
		return err
	}
	var mode wire.Method = &wire.ConfirmSelect{}
	send := p.sendConfirmed
	if p.flow.Transactional {
		mode, send = &wire.TxSelect{}, p.sendTransaction
	}
	if _, err := ch.Call(p.run.ctx, mode); err != nil {
		return err
	}
	for {
		burst := p.take(p.nextBurst())
		if len(burst) == 0 {
			return nil
		}
		err := send(ch, burst)
		p.answered.Add(int64(len(burst)))
		if err != nil {
			return err
		}
	}
}

// take marks up to n messages as sent.
func (p *publisher) take(n int) (burst []int) {
	f, now := p.flow, time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; len(burst) < n && p.next < len(f.messages); p.next += f.Publishers {
		burst = append(burst, p.next)
		m := &f.messages[p.next]
		m.fate, m.sentAt, m.burst = unanswered, now, burst[0]
	}
	p.byTag = append(p.byTag, burst...)
	p.outstanding = len(burst)
	return burst
}

func (p *publisher) write(ch *client.Channel, burst []int) error {
	batch := ch.NewBatch()
	for _, i := range burst {
		m := &p.flow.messages[i]
		err := batch.Publish([]byte(p.flow.name), []byte(strconv.Itoa(m.key)), false, m.properties(), harness.Body(p.flow.number(i), m.size))
		if err == nil && batch.Size() >= flushSize {
			err = batch.Flush()
		}
		if err != nil {
			return err
		}
		p.sent.Add(1)
	}
	return batch.Flush()
}

func (m *message) properties() []byte {
	props := wire.Properties{Flags: wire.FlagDeliveryMode | wire.FlagPriority, DeliveryMode: wire.Persistent, Priority: uint8(m.priority)}
	if m.expiration > 0 {
		props.Flags |= wire.FlagExpiration
		props.Expiration = []byte(strconv.Itoa(m.expiration))
	}
	if m.delay > 0 {
		props.Flags |= wire.FlagHeaders
		props.Headers = wire.AppendField(nil, "x-delay", int64(m.delay))
	}
	return props.Append(nil)
}

func (p *publisher) sendConfirmed(ch *client.Channel, burst []int) error {
	if err := p.write(ch, burst); err != nil {
		return err
	}
	select {
	case <-p.allAnswered:
		return nil
	case <-ch.Done():
		return ch.Err()
	}
}

func (p *publisher) confirm(tag uint64, multiple, ack bool) {
	f := p.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	if tag == 0 || tag > uint64(len(p.byTag)) || !multiple && f.messages[p.byTag[tag-1]].fate != unanswered {
		p.run.failf("a publisher of %s got a confirm for tag %d, which it does not await", f.name, tag)
		return
	}
	if !ack && (!f.Stages[0].refusesWhenFull() || f.Delay > 0) {
		p.run.failf("%s: %s was nacked, and no length limit explains that", f.name, f.describe(copyID{message: p.byTag[tag-1]}))
	}
	from := int(tag - 1)
	if multiple {
		from = min(p.oldest, from)
		p.oldest = max(p.oldest, int(tag))
	}
	for _, i := range p.byTag[from:tag] {
		m := &f.messages[i]
		if m.fate != unanswered {
			continue
		}
		m.fate = nacked
		if ack {
			m.fate = confirmed
		}
		p.outstanding--
		if p.outstanding == 0 {
			p.allAnswered <- struct{}{}
		}
	}
}

func (p *publisher) sendTransaction(ch *client.Channel, burst []int) error {
	var end wire.Method = &wire.TxCommit{}
	outcome := confirmed
	p.bursts++
	if p.bursts%rollbackEvery == 0 {
		end, outcome = &wire.TxRollback{}, rolledBack
	}
	err := p.write(ch, burst)
	if err == nil {
		_, err = ch.Call(p.run.ctx, end)
	}
	if refusal, refused := errors.AsType[*client.CloseError](err); refused {
		outcome, err = p.judge(refusal)
	} else if err != nil {
		return err
	}
	p.flow.mu.Lock()
	defer p.flow.mu.Unlock()
	for _, i := range burst {
		p.flow.messages[i].fate = outcome
	}
	return err
}

// judge returns the fate of a refused transaction, and errReconnect if the refusal is fair.
func (p *publisher) judge(refusal *client.CloseError) (fate, error) {
	first := &p.flow.Stages[0]
	full := strings.Contains(refusal.Text, "queue is full")
	switch {
	case refusal.Code != wire.PreconditionFailed || !namesLimit.MatchString(refusal.Text):
		return unanswered, fmt.Errorf("a transaction must be refused with 406 and its limit: %w", refusal)
	case !full:
		p.run.note(refusedTransaction)
		return rolledBack, errReconnect
	case !first.refusesWhenFull():
		return unanswered, refusal
	case first.QuorumEvery > 0:
		return nacked, errReconnect // it is atomic only within each quorum queue
	default:
		return rolledBack, errReconnect
	}
}
