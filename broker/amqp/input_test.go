package amqp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

// pieces returns the frames of one message whose body frames carry step bytes.
func pieces(channel uint16, key, body string, step int) [][]byte {
	frames := [][]byte{wire.AppendPublish(nil, channel, nil, []byte(key), true), wire.AppendContentHeader(nil, channel, len(body), persistent)}
	for part := range slices.Chunk([]byte(body), step) {
		frames = append(frames, wire.AppendBody(nil, channel, part, 0))
	}
	return frames
}

func TestMessagesSplitAtEveryByte(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	p := r.pipe(0)
	one := pieces(1, "q", "left-hand", 4)
	two := pieces(2, "q", "right", 5)
	stream := slices.Concat(
		publishes(1, "", "q", "whole"), slices.Concat(pieces(1, "q", "", 1)...),
		one[0], two[0], one[1], two[1], one[2], wire.AppendHeartbeat(nil), two[2], one[3], one[4], publishes(2, "", "q", "last"),
	)
	check := func() {
		p.barrier()
		r.is(strings.Join(r.drain("q"), ","), "whole,,right,left-hand,last")
	}
	for cut := 1; cut < len(stream); cut++ {
		p.send(stream[:cut])
		p.send(stream[cut:])
		check()
	}
	for b := range slices.Chunk(stream, 1) {
		p.send(b)
	}
	check()
}

func TestInterleavedMessagesOfAllSizesArriveIntact(t *testing.T) {
	for name, memory := range map[string]int64{"in memory": front.DefaultSpillAbove, "partly spilled": 100 << 10, "spilled": 0} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			random := rand.New(rand.NewPCG(1, 2))
			r.server.front.SpillAbove = memory
			queues := [2]string{"one", "two"}
			var frames [2][][]byte
			var want [2][]string
			for i, name := range queues {
				r.declare(name, nil)
				for range 40 {
					body := make([]byte, random.IntN(1<<random.IntN(20)))
					_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(body)
					want[i] = append(want[i], string(body))
					frames[i] = append(frames[i], pieces(uint16(i+1), name, string(body), 1000+random.IntN(130_000))...)
				}
			}
			var stream []byte
			for len(frames[0])+len(frames[1]) > 0 {
				i := random.IntN(2)
				n := min(len(frames[i]), 1+random.IntN(6))
				stream = append(stream, slices.Concat(frames[i][:n]...)...)
				frames[i] = frames[i][n:]
			}
			p := r.dial()
			p.send(stream)
			p.barrier()
			for i, name := range queues {
				r.is(slices.Equal(r.drain(name), want[i]), true)
			}
		})
	}
}

func TestAbandonedHalvesAreFreed(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	s := r.server.front
	size := int64(10 + len(persistent))
	s.SpillAbove = 15
	p := r.dial()
	p.send(slices.Concat(pieces(1, "q", "0123456789", 5)[:3]...), slices.Concat(pieces(2, "q", "0123456789", 5)[:3]...))
	r.await("one half in memory and one in a file", func() bool { return s.PartialBytes() == size && s.Spill.Bytes() == size })
	p.hangUp()
	r.awaitNoClients()
	r.is([]int64{s.PartialBytes(), s.Spill.Bytes(), r.status("q").Ready}, []int{0, 0, 0})
}

func TestClientsThatIgnoreTheirReturnsHoldUpNoSpilledMessage(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	const deafClients = 2
	r.server.front.SpillAbove = 0
	r.server.front.Memory.Writes = budget.NewPool("writes", front.MaxOutbox+front.SmallWrite)
	for range deafClients {
		deaf := r.pipe(0)
		deaf.stallWriter()
		deaf.send(slices.Concat(pieces(1, "nowhere", strings.Repeat("x", front.MaxOutbox), 100_000)...))
	}
	r.await("the returns", func() bool {
		var returned int64
		for _, s := range r.broker.Sessions() {
			for _, ch := range s.Channels() {
				returned += ch.Activity.Returned.Load()
			}
		}
		return returned == deafClients
	})
	r.dial().send(slices.Concat(pieces(1, "q", strings.Repeat("x", 2*front.SmallWrite), 100_000)...))
	r.holds("q", 1, 0)
}

func TestAnswersToAClosingChannelAreBounded(t *testing.T) {
	p := newRig(t).pipe(0)
	call[*wire.ChannelClose](p, 1, &wire.BasicGet{Queue: "missing"})
	p.stallWriter()
	closes := bytes.Repeat(method(1, &wire.ChannelClose{}), 10_000)
	answers := 10_000 * len(method(1, &wire.ChannelCloseOk{}))
	for owed := 0; owed < 2*front.MaxOutbox; owed += answers {
		p.ok(p.socket.SetWriteDeadline(time.Now().Add(300 * time.Millisecond)))
		if _, err := p.socket.Write(closes); errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
	t.Fatal("the broker reads on while its answers pile up")
}

// FuzzConnection feeds frames to an open connection. Whatever they are, it
// must end, and leave no delivery or memory behind.
func FuzzConnection(f *testing.F) {
	get := method(1, &wire.BasicGet{Queue: "q"})
	f.Add(slices.Concat(method(1, &wire.ConfirmSelect{}), publishes(1, "", "q", "a b"), publishes(1, "amq.direct", "k", "c"), get, ackOf(1, 1)))
	f.Add(slices.Concat(method(1, &wire.TxSelect{}), get, ackOf(1, 1), method(1, &wire.TxRollback{}), publishes(1, "", "q", "a"), method(1, &wire.TxCommit{})))
	f.Add(slices.Concat(method(1, &wire.BasicQos{PrefetchCount: 1, Global: true}), consumeOf("q"), wire.AppendNack(nil, 1, 0, true, true),
		method(1, &wire.BasicRecover{Requeue: true}), method(1, &wire.BasicCancel{ConsumerTag: "q"}), method(1, &wire.ChannelClose{})))
	f.Add(slices.Concat(method(2, &wire.QueueDeclare{Queue: "d", Exclusive: true, Arguments: wire.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout"}}),
		method(2, &wire.QueueBind{Queue: "q", Exchange: "amq.fanout"}), slices.Concat(pieces(2, "d", "in pieces", 4)...), method(2, &wire.QueuePurge{Queue: "q"})))
	f.Add(slices.Concat(get, slices.Concat(pieces(1, "q", "cut short", 4)[:3]...), method(0, &wire.ConnectionClose{})))
	f.Fuzz(func(t *testing.T, frames []byte) {
		r := newRig(t)
		r.declare("q", nil)
		p := r.pipe(0)
		p.send(publishes(1, "", "q", "a b c"))
		var reading sync.WaitGroup
		reading.Go(func() { _, _ = io.Copy(io.Discard, p.socket) })
		_, _ = p.socket.Write(frames) // the broker may hang up first
		p.hangUp()
		reading.Wait()
		ended := make(chan struct{})
		go func() { r.server.front.Wait(); close(ended) }() // polling would take longer than all the rest
		select {
		case <-ended:
		case <-time.After(patience):
			t.Fatal("the connection does not end")
		}
		r.awaitNoClients()
		r.await("the deliveries to return", func() bool {
			q, _ := r.admin.CheckQueue("q") // the frames may have deleted it
			return q.Unacked == 0 && q.Consumers == 0
		})
	})
}
