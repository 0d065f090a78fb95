package amqp

import (
	"bytes"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// holder returns a peer that holds "a" and "b" on channel 1 and "c" on channel 2.
func holder(t *testing.T) *peer {
	r := newRig(t)
	r.fill("q", nil, "a b c")
	p := r.pipe(0)
	r.is(p.fetch(1, "q")+p.fetch(1, "q")+p.fetch(2, "q"), "abc")
	return p
}

func TestAcksCountUpToThePublishThatClosesTheirChannel(t *testing.T) {
	for name, tail := range map[string][]byte{"alone": nil, "before another channel's": ackOf(2, 1)} {
		t.Run(name, func(t *testing.T) {
			p := holder(t)
			p.send(ackOf(1, 1), publishes(1, "missing", "", "copy-of-b"), ackOf(1, 2), tail)
			p.is(receive[*wire.ChannelClose](p).ReplyCode, wire.NotFound)
			p.is(p.drain("q"), "[b]")
		})
	}
}

func TestAcksAfterAnUnknownTagDoNotCount(t *testing.T) {
	p := holder(t)
	p.send(ackOf(1, 1), ackOf(1, 9), ackOf(2, 1), ackOf(1, 2))
	p.is(receive[*wire.ChannelClose](p).ReplyCode, wire.PreconditionFailed)
	p.holds("q", 1, 0)
	p.is(p.drain("q"), "[b]")
}

func TestEvictedForwarderLosesNothing(t *testing.T) {
	for name, block := range map[string]func(*peer){
		"alarm":     func(p *peer) { p.broker.SetAlarm(broker.Memory, true) },
		"full disk": func(p *peer) { p.disk.SetCapacity(p.disk.Used()) },
	} {
		t.Run(name, func(t *testing.T) {
			p := holder(t)
			p.await("the first publisher to leave", func() bool { return len(p.broker.Sessions()) == 1 })
			client := p.broker.Sessions()[0].Client()
			block(p)
			p.send(publishes(1, "", "q", strings.Repeat("x", 100<<10)), ackOf(1, 1), ackOf(2, 1))
			p.await("the publisher to be blocked", func() bool { return client.Info().Blocked })
			client.Evict("for the test")
			p.is(receive[*wire.ConnectionClose](p).ReplyCode, wire.ConnectionForced)
			p.disk.SetCapacity(1 << 40)
			p.holds("q", 3, 0)
		})
	}
}

func TestSuccessorOfTheActiveConsumerStartsWithWhatThatHeld(t *testing.T) {
	for name, leave := range map[string]func(*peer){
		"channel close": func(p *peer) { call[*wire.ChannelCloseOk](p, 1, &wire.ChannelClose{}) },
		"hang-up":       (*peer).hangUp,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.fill("q", wire.Table{"x-single-active-consumer": true}, "a b c d")
			first := r.dial()
			second := r.dial()
			call[*wire.BasicQosOk](first, 1, &wire.BasicQos{PrefetchCount: 2})
			call[*wire.BasicConsumeOk](first, 1, &wire.BasicConsume{Queue: "q"})
			first.gets("a b")
			call[*wire.BasicConsumeOk](second, 1, &wire.BasicConsume{Queue: "q"})
			leave(first)
			second.gets("a b c d")
		})
	}
}

// sharing returns a peer whose consumers on channel 1 share one credit.
func sharing(r *rig) *peer {
	p := r.pipe(0)
	call[*wire.BasicQosOk](p, 1, &wire.BasicQos{PrefetchCount: 1, Global: true})
	return p
}

func consumeOf(queue string) []byte {
	return method(1, &wire.BasicConsume{Queue: queue, ConsumerTag: queue, NoWait: true})
}

// stallWriter leaves the broker's writer in a write until the peer receives a ChannelFlowOk.
func (p *peer) stallWriter() {
	p.send(method(2, &wire.ChannelFlow{Active: true}))
	p.read(1)
}

func TestBacklogDoesNotStarveAnotherQueueOfSharedCredit(t *testing.T) {
	r := newRig(t)
	r.fill("x", nil, "x x x x x x x x x x")
	r.fill("y", nil, "y")
	p := sharing(r)
	p.send(consumeOf("x"), consumeOf("y"))
	for tag := uint64(1); receive[*wire.BasicDeliver](p).ConsumerTag != "y"; tag++ {
		p.body()
		if tag == 8 {
			t.Fatal("the second queue never had a turn")
		}
		p.send(ackOf(1, tag))
	}
}

func TestCancelledConsumerPassesOnSharedCredit(t *testing.T) {
	r := newRig(t)
	r.fill("x", nil, "x")
	r.fill("y", nil, "y")
	p := sharing(r)
	p.stallWriter()
	p.send(consumeOf("x"), consumeOf("y"), method(1, &wire.BasicCancel{ConsumerTag: "x", NoWait: true}))
	r.holds("y", 0, 1)
	receive[*wire.ChannelFlowOk](p)
	p.gets("y")
}

func TestDamagedMessagePassesOnSharedCredit(t *testing.T) {
	r := newRig(t)
	r.fill("x", nil, "doomed-body")
	r.declare("y", nil)
	r.damage("/messages", "doomed-body")
	p := sharing(r)
	p.stallWriter()
	p.send(consumeOf("y"), consumeOf("x"), publishes(2, "", "y", "y"))
	r.holds("y", 1, 0)
	receive[*wire.ChannelFlowOk](p)
	p.gets("y")
	r.is(r.ledger.Stats().LostMessages, 1)
}

// damage flips a bit of text wherever it is stored under dir.
func (r *rig) damage(dir, text string) {
	entries, _ := r.disk.List(dir) // a file has none
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		if content, err := disk.ReadFile(r.disk, name); err != nil {
			r.damage(name, text)
		} else if at := bytes.Index(content, []byte(text)); at >= 0 {
			r.ok(r.disk.FlipBit(name, int64(at), 0))
		}
	}
}

func TestRolledBackAckIsStillTimedOut(t *testing.T) {
	r := newRig(t)
	r.fill("q", nil, "a")
	p := r.dial()
	call[*wire.TxSelectOk](p, 1, &wire.TxSelect{})
	call[*wire.BasicConsumeOk](p, 1, &wire.BasicConsume{Queue: "q", Arguments: wire.Table{"x-consumer-timeout": 100}})
	p.gets("a")
	p.send(ackOf(1, 1))
	time.Sleep(150 * time.Millisecond)
	p.send(method(1, &wire.TxRollback{}))
	m := receive[wire.Method](p)
	if m.ID() == wire.IDTxRollbackOk { // unless the ack itself was too late
		m = receive[wire.Method](p)
	}
	r.is(m.ID(), wire.IDChannelClose)
	r.holds("q", 1, 0)
}

func TestHeartbeatEndsAClientThatStalledItsReader(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fill("q", nil, "a")
	r.pipe(1).send(method(1, &wire.BasicGet{Queue: "q"}))
	r.holds("q", 0, 1)
	r.holds("q", 1, 0)
}

func TestShutdownOutlastsAClientThatDoesNotRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fill("q", nil, "a b")
	r.pipe(0).send(consumeOf("q"))
	r.holds("q", 0, 2)
	r.server.Close()
	r.is(r.drain("q"), "[a b]")
}
