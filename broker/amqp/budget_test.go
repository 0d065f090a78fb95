package amqp

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/front"
)

func TestMessagesPassIntactWithNoMemoryForBuffers(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	r.server.front.Memory.ReadBuffers = budget.NewAllowance(0)
	r.server.front.Memory.WriteBuffers = budget.NewAllowance(0)
	r.server.front.Memory.Frames = budget.NewPool("frames", DefaultFrameMax)
	p := r.dial()
	var want []string
	for size := 1; size < 1<<20; size += size/2 + 1 {
		want = append(want, strings.Repeat(fmt.Sprint(size, "-"), size)[:size])
		p.send(pieces(1, "q", want[len(want)-1], DefaultFrameMax-wire.FrameOverhead)...)
	}
	p.send(consumeOf("q"))
	for _, body := range want {
		var got []byte
		for len(got) < len(body) {
			if f := p.frame(); f.Type == wire.FrameBody {
				got = append(got, f.Payload...)
			}
		}
		r.is(string(got), body)
	}
	p.hangUp()
	r.awaitNoClients()
}

// withoutRoom leaves no memory for bodies, and no disk until room is set.
func (r *rig) withoutRoom() (room *atomic.Bool) {
	room = new(atomic.Bool)
	clients := budget.NewAllowance(1 << 20)
	clients.Charge(clients.Limit() - 4<<10)
	r.Cleanup(func() { clients.Release(clients.Limit() - 4<<10) })
	r.server.front.Memory.Clients = clients
	r.server.front.Spill.TakeRoom = func(int64) (func(), bool) { return func() {}, room.Load() }
	return room
}

func TestAPublisherWithoutRoomWaitsAfterItsAcknowledgementsCount(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	room := r.withoutRoom()
	p := r.dial()
	p.send(publishes(1, "", "q", "first"), method(1, &wire.BasicGet{Queue: "q"}))
	r.holds("q", 0, 1)
	frames := pieces(1, "q", strings.Repeat("x", 200_000), 50_000)
	p.send(ackOf(1, 1), frames[0], frames[1])
	r.holds("q", 0, 0)
	client := r.broker.Sessions()[0].Client()
	r.await("the block", func() bool { return client.Info().Blocked })
	room.Store(true)
	p.send(frames[2:]...)
	r.holds("q", 1, 0)
	r.is(client.Info().Blocked, false)
}

func TestATransactionWithoutRoomIsRefusedAtOnce(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	r.withoutRoom()
	p := r.dial()
	call[*wire.TxSelectOk](p, 1, &wire.TxSelect{})
	p.send(publishes(1, "", "q", "small"))
	call[*wire.TxCommitOk](p, 1, &wire.TxCommit{})
	p.send(publishes(1, "", "q", "small "+strings.Repeat("x", 100_000)))
	r.is(receive[*wire.ChannelClose](p).ReplyText, "PRECONDITION_FAILED - open transactions and half-sent messages have reached the limit of 1048576 bytes, "+
		"a quarter of the memory watermark, and the node is low on disk")
	r.is(r.drain("q"), []string{"small"})
}

func TestWhatABlockedPublisherHoldsIsKnownToTheAlarm(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	p := r.dial()
	call[*wire.TxSelectOk](p, 1, &wire.TxSelect{})
	p.send(publishes(1, "", "q", strings.Repeat("x", 100_000)))
	p.barrier()
	r.broker.SetAlarm(broker.Memory, true)
	p.send(publishes(1, "", "q", "more"), method(1, &wire.TxCommit{}))
	r.await("the transaction to count as blocked", func() bool { return r.server.front.Memory.Blocked.Used() > 100_000 })
	r.broker.SetAlarm(broker.Memory, false)
	r.holds("q", 2, 0)
}

func TestAMessageThatCannotBeReturnedIsNotConfirmed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.server.front.Memory.Answers = budget.NewAllowance(0)
	p := r.dial()
	call[*wire.ConfirmSelectOk](p, 1, &wire.ConfirmSelect{})
	p.send(pieces(1, "nowhere", strings.Repeat("x", 2*front.SmallWrite), 100_000)...)
	r.is(receive[*wire.ConnectionClose](p).ReplyCode, wire.ResourceError)
}

func TestChannelsAreBoundedByMemory(t *testing.T) {
	r := newRig(t)
	r.server.front.Memory.Channels = budget.NewAllowance(2 * channelMemory)
	p := r.dial()
	call[*wire.ChannelCloseOk](p, 2, &wire.ChannelClose{})
	call[*wire.ChannelOpenOk](p, 3, &wire.ChannelOpen{})
	r.is(call[*wire.ConnectionClose](p, 4, &wire.ChannelOpen{}).ReplyText,
		"NOT_ALLOWED - the node's channels have reached the limit of 2, which takes half of the memory watermark")
}

// The batch needs several parts, and one channel fails in the middle of it.
func TestABatchInPartsKeepsItsOrderAndItsConfirms(t *testing.T) {
	const queues, count = 200, 400
	r := newRig(t)
	for i := range queues {
		r.declare(fmt.Sprint(i), nil)
		r.ok(r.admin.Bind(meta.Binding{Source: "amq.direct", Destination: fmt.Sprint(i), Key: fmt.Sprint(i % 2)}))
	}
	p := r.dial()
	call[*wire.ConfirmSelectOk](p, 1, &wire.ConfirmSelect{})
	var batch bytes.Buffer
	var want [2][]string
	for n := range count {
		want[n%2] = append(want[n%2], fmt.Sprint(n))
		batch.Write(publishes(1, "amq.direct", fmt.Sprint(n%2), fmt.Sprint(n)))
		if n == count/2 {
			batch.Write(publishes(2, "missing", "", "refused"))
		}
		if n > count/2 {
			batch.Write(publishes(2, "amq.direct", "0", "late"))
		}
	}
	p.send(batch.Bytes())
	for tag := uint64(0); tag < count; {
		if f := p.frame(); wire.PeekMethod(f.Payload) == wire.IDBasicAck {
			tag, _, _ = wire.ParseAck(f.Payload)
		}
	}
	for _, i := range []int{0, 1, queues - 2, queues - 1} {
		r.is(slices.Equal(r.drain(fmt.Sprint(i)), want[i%2]), true)
	}
}

func TestMessagesThatRouteAlikeShareTheirTargets(t *testing.T) {
	r := newRig(t)
	for i := range 50 {
		r.declare(fmt.Sprint(i), nil)
		r.ok(r.admin.Bind(meta.Binding{Source: "amq.fanout", Destination: fmt.Sprint(i)}))
	}
	publisher := r.admin.NewTransaction(nil, nil)
	var held [100]int64
	for n := range held {
		_, err := publisher.Add([]broker.Publishing{{Exchange: []byte("amq.fanout"), RoutingKey: fmt.Append(nil, n), Properties: persistent}})
		r.ok(err)
		held[n], _ = publisher.Footprint()
	}
	r.is(held[99], held[0])
	r.ok(publisher.Commit())
	r.holds("49", 100, 0)
}

func TestASpilledMessageWaitsOutAnAlarmWithoutAChargeForWriting(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	r.server.front.SpillAbove = 0
	writes := r.server.front.Memory.Writes
	p := r.pipe(0)
	r.ok(writes.Acquire(t.Context(), writes.Limit()-1))
	p.send(pieces(1, "q", strings.Repeat("x", 2*front.SmallWrite), 100_000)...)
	r.await("the message to wait in line", func() bool {
		free := writes.TryAcquire(1) // fails once somebody waits
		if free {
			writes.Release(1)
		}
		return !free
	})
	r.broker.SetAlarm(broker.Disk, true)
	writes.Release(writes.Limit() - 1)
	r.await("the block", func() bool { return r.broker.Sessions()[0].Client().Info().Blocked })
	r.is(writes.Used(), 0)
	r.broker.SetAlarm(broker.Disk, false)
	r.holds("q", 1, 0)
}

func TestAMoveTakesNoMessageUntilItHasPaid(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	r.declare("to", nil)
	r.dial().send(publishes(1, "", "q", "a"), publishes(1, "", "q", "b"))
	r.holds("q", 2, 0)
	transfers := r.server.front.Memory.Transfers
	held := transfers.Limit() - 1<<20
	r.is(transfers.TryAcquire(held), true)
	_, err := r.admin.StartMove(broker.MoveRequest{Queue: "q", Action: broker.MoveToQueue, Destination: "to"})
	r.ok(err)
	r.await("the move's place in line", func() bool { return !transfers.TryAcquire(0) })
	r.holds("q", 2, 0)
	transfers.Release(held)
	r.holds("to", 2, 0)
	r.await("the refund", func() bool { return transfers.Used() == 0 })
}
