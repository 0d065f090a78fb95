package remote_test

import (
	"errors"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

func (r *rig) wantUnavailable(done chan outcome) {
	r.t.Helper()
	if o := r.outcomeOf(done); !errors.Is(o.err, queue.ErrUnavailable) {
		r.t.Fatalf("the batch ended with error %v and refusals %v", o.err, o.refused)
	}
}

func TestBatchesFailAfterFifteenSecondsWithoutALeader(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		n.publish(0, 1)
		n.loseRequests()
		sent := n.send(100, 101)
		n.cut()
		unsent := n.send(101, 102)
		pass(14 * time.Second)
		if len(sent)+len(unsent) > 0 {
			r.t.Fatal("a batch did not wait for a leader")
		}
		pass(time.Second)
		r.wantUnavailable(sent)
		r.wantUnavailable(unsent)
		r.wantUnavailable(n.send(102, 103))

		// The replica has seen neither of the numbers that failed.
		n.connect()
		n.publish(1, 2)
		n.cut()
		waiting := n.send(2, 3)
		pass(14 * time.Second)
		n.connect()
		r.wantStored(waiting)
		n.consume(10).want(0, 3)
	})
}

func TestAcknowledgementsOutlastAnOutageUnlessTheyFollowAFailedMessage(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		n.publish(0, 3)
		w := n.consume(10)
		w.want(0, 3)
		n.cut()
		w.ack(0, 1)
		copied := n.send(100, 101)
		w.ack(1, 2)
		pass(15 * time.Second)
		r.wantUnavailable(copied)
		w.ack(2, 3)
		n.connect()
		w.want(1, 2)
		r.wantCounts(0, 1)
	})
}

func TestRepeatedBatchIsAnsweredWithoutBeingWrittenAgain(t *testing.T) {
	settings := unlimited()
	settings.MaxLength, settings.Overflow = 2, queue.RejectPublish
	onRig(t, settings, func(r *rig) {
		n := r.addNode()
		n.loseAnswers()
		done := n.send(0, 3)
		r.changeLeader()
		entries := func() uint64 { return r.local.(queue.Remote).Placement().Commit }
		before := entries()
		n.connect()
		r.wantStored(done, 2)
		if after := entries(); after != before {
			r.t.Errorf("the log grew from %d entries to %d", before, after)
		}
		n.consume(10).want(0, 2)
	})
}

func TestRepeatOfAnAbortedTransactionAcknowledgesNothing(t *testing.T) {
	settings := unlimited()
	settings.MaxLength, settings.Overflow = 2, queue.RejectPublish
	onRig(t, settings, func(r *rig) {
		n := r.addNode()
		n.publish(0, 2)
		var held uint64
		_, err := n.queue.Get(false, func(d *queue.Delivery, _ int64) { held = d.ID })
		r.check(err)
		n.loseAnswers()
		ack := []queue.Settlement{{Queue: n.queue, Outcome: queue.Ack, IDs: []uint64{held}}}
		done := n.apply(queue.Batch{Mode: queue.Transaction, Messages: n.messages(2, 4), Settlements: ack})
		r.settings.MaxLength = queue.Unlimited // so the next leader would take both
		r.changeLeader(n)
		r.wantStored(done, 1)
		r.wantCounts(2, 0)
	})
}

func TestAskingWhoIsActiveDoesNotWaitForALeader(t *testing.T) {
	settings := unlimited()
	settings.SingleActiveConsumer = true
	onRig(t, settings, func(r *rig) {
		n := r.addNode()
		w := n.consume(1)
		if !w.Active() {
			r.t.Fatal("the only consumer is not active")
		}
		n.loseRequests()
		start := time.Now()
		for range 10 {
			if !w.Active() {
				r.t.Fatal("a slow answer changed what was known")
			}
		}
		n.cut()
		if w.Active() {
			r.t.Error("a consumer is active in a queue that is down")
		}
		if took := time.Since(start); took > time.Second {
			r.t.Errorf("asking took %v", took)
		}
	})
}
