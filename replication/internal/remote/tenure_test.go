package remote_test

import (
	"slices"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// pastGrace is longer than a leader waits for a node.
const pastGrace = 4 * time.Second

func singleActive() queue.Settings {
	settings := unlimited()
	settings.SingleActiveConsumer = true
	return settings
}

// withStandby runs a test on 300 messages, of which the active consumer a holds
// the first 100. The standby b, on another node, has a prefetch of 10.
func withStandby(t *testing.T, test func(r *rig, a, b *worker)) {
	onRig(t, singleActive(), func(r *rig) {
		a := r.addNode().consume(100)
		b := r.addNode().consume(10)
		b.node.publish(0, 300)
		a.want(0, 100)
		b.wantNothing()
		test(r, a, b)
	})
}

// wantRest has w consume the messages from..299 in order, ten at a time. It
// holds the first ten already.
func (w *worker) wantRest(from int) {
	w.node.rig.t.Helper()
	for ; from < 300; from += 10 {
		w.ack(from, from+10)
		w.want(from+10, min(from+20, 300))
	}
	w.node.rig.wantCounts(0, 0)
}

func TestResetChangesNothingForASingleActiveConsumer(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		for from := 0; from < 200; from += 50 {
			a.node.cut()
			pass(2 * time.Second)
			a.ack(from, from+50)
			a.node.connect()
			a.want(from+100, from+150)
		}
		pass(pastGrace)
		a.wantCancelled(false)
		b.wantNothing()
		r.wantCounts(0, 100)
	})
}

func TestResetKeepsTheOrderOfWhatWasOnItsWay(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		a.ack(0, 10) // 100 to 109 wait in the mailbox
		a.node.loseAnswers()
		a.ack(10, 20) // 110 to 119 are lost
		a.node.loseRequests()
		a.ack(20, 30)
		a.node.cut()
		a.wantNothing()
		a.node.connect()
		a.want(100, 130)
		if d := a.got[100]; d.Returns != 0 {
			r.t.Errorf("a message that no client returned has come back %d times", d.Returns)
		}
		b.wantNothing()
		r.wantCounts(170, 100)
	})
}

func TestResetKeepsAStandbysPlace(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		c := r.addNode().consume(10)
		b.node.reset()
		a.ack(0, 100)
		a.Cancel()
		b.want(100, 110)
		c.wantNothing()
	})
}

func TestStandbyTakesOverAfterTheGraceAndKeepsTheQueue(t *testing.T) {
	for name, change := range map[string]func(r *rig, a, b *worker){
		"the same leader": func(_ *rig, a, _ *worker) { a.node.connect() },
		"a new leader that hears from the old consumer first": func(r *rig, a, b *worker) {
			r.changeLeader(a.node)
			b.node.connect()
		},
		"a new leader that hears from the standby first": func(r *rig, a, b *worker) {
			r.changeLeader(b.node)
			a.node.connect()
		},
		"a new leader that hears from both": func(r *rig, a, b *worker) { r.changeLeader(a.node, b.node) },
		"a reset that loses the verdict": func(_ *rig, a, _ *worker) {
			a.node.connectDeaf()
			a.node.reset()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withStandby(t, func(r *rig, a, b *worker) {
				a.node.cut()
				a.ack(0, 50)
				pass(2 * time.Second)
				b.wantNothing()
				pass(time.Second)
				b.want(0, 10)
				if d := b.got[0]; !d.Redelivered || d.Returns != 0 {
					r.t.Errorf("the first message is flagged: %t, and has come back %d times", d.Redelivered, d.Returns)
				}
				change(r, a, b)
				a.wantCancelled(true)
				a.ack(50, 100)
				a.wantNothing()
				b.wantCancelled(false)
				b.wantRest(0)
			})
		})
	}
}

func TestLateAcknowledgementsSpareAStandbyOnTheSameNode(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		c := a.node.consume(10)
		a.node.cut()
		a.ack(0, 50)
		pass(pastGrace)
		b.want(0, 10)
		b.settle(queue.Requeue, 0, 10)
		b.Cancel()
		a.node.connect()
		a.wantCancelled(true)
		c.want(0, 10)
		r.changeLeader(a.node)
		c.wantRest(0)
	})
}

func TestConsumerThatNobodyReplacedGoesOn(t *testing.T) {
	onRig(t, singleActive(), func(r *rig) {
		a := r.addNode().consume(10)
		a.node.publish(0, 300)
		a.want(0, 10)
		a.node.cut()
		pass(pastGrace)
		a.node.connect()
		a.ack(0, 10)
		a.want(10, 20)
		r.changeLeader()
		pass(pastGrace)
		a.node.connect()
		a.wantCancelled(false)
		a.wantRest(10)
	})
}

func TestActiveConsumerOutlastsAChangeOfLeader(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		r.changeLeader(b.node, a.node)
		a.node.reset()
		a.ack(0, 100)
		a.want(100, 200)
		a.ack(100, 200)
		a.want(200, 300)
		a.ack(200, 300)
		for range 5 { // in which it holds nothing to claim
			r.changeLeader(b.node, a.node)
		}
		b.node.publish(300, 301)
		a.want(300, 301)
	})
}

func TestNewLeaderThatOpenedWithoutTheActiveConsumerCancelsIt(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		r.changeLeader(b.node)
		a.ack(0, 50)
		b.want(0, 10)
		a.node.connect()
		a.wantCancelled(true)
		b.wantRest(0)
	})
}

func TestReplacedConsumerIsCancelledThoughItHoldsNothing(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		a.ack(0, 100)
		a.want(100, 200)
		a.ack(100, 200)
		a.want(200, 300)
		a.ack(200, 300)
		a.node.cut()
		pass(pastGrace)
		b.node.publish(300, 301)
		b.want(300, 301)
		b.ack(300, 301)
		a.node.connect()
		a.wantCancelled(true)
		b.node.publish(301, 302)
		b.want(301, 302)
	})
}

func TestStandbyThatWasAwayStandsByAgain(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		r.changeLeader(a.node)
		a.ack(0, 100)
		a.want(100, 200)
		b.node.connect()
		b.wantCancelled(false)
		b.wantNothing()
		a.ack(100, 200)
		a.Cancel()
		b.want(200, 210)
	})
}

func TestConsumerOfHigherPriorityWaitsThroughAReset(t *testing.T) {
	withStandby(t, func(r *rig, a, b *worker) {
		c := b.node.consumeAt(10, 5)
		a.node.reset()
		r.changeLeader(b.node, a.node)
		c.wantNothing()
		a.ack(0, 100)
		a.wantNothing()
		c.want(100, 110)
	})
}

func TestStandbyDoesNotWaitForANodeThatStoppedOrRestarted(t *testing.T) {
	t.Run("stopped", func(t *testing.T) {
		withStandby(t, func(_ *rig, a, b *worker) {
			a.node.stop()
			b.want(0, 10)
		})
	})
	t.Run("restarted", func(t *testing.T) {
		withStandby(t, func(_ *rig, a, b *worker) {
			a.node.cut()
			a.node.stop()
			a.node.start()
			b.want(0, 10)
		})
	})
}

func TestConsumerIsCancelledWhenItsAcknowledgementsAreDropped(t *testing.T) {
	onRig(t, singleActive(), func(r *rig) {
		a := r.addNode().consume(10)
		a.node.publish(0, 10)
		a.want(0, 10)
		a.node.cut()
		a.node.send(100, 101)
		a.ack(0, 5)
		pass(15 * time.Second)
		a.wantCancelled(true)
		a.node.connect()
		a.node.consume(10).want(0, 10)
	})
}

func TestLostConnectionsSpendNoDeliveryLimit(t *testing.T) {
	settings := unlimited()
	settings.DeliveryLimit = 2
	onRig(t, settings, func(r *rig) {
		n := r.addNode()
		n.publish(0, 1)
		w := n.consume(1)
		for range 5 {
			n.reset()
		}
		var returns []uint32
		for len(w.read(1)) > 0 {
			if !w.got[0].Redelivered {
				r.t.Error("a message that a client may have seen is not flagged")
			}
			returns = append(returns, w.got[0].Returns)
			w.settle(queue.Requeue, 0, 1)
		}
		if !slices.Equal(returns, []uint32{0, 1, 2}) {
			r.t.Errorf("the message was delivered with the counts %v", returns)
		}
	})
}

func TestReturnsAreCountedExactlyAcrossResets(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		n.publish(0, 1)
		w := n.consume(1)
		for returns := range uint32(4) {
			w.want(0, 1)
			if got := w.got[0].Returns; got != returns {
				r.t.Fatalf("after %d returns the count is %d", returns, got)
			}
			n.reset()
			n.reset()
			w.settle(queue.Requeue, 0, 1)
		}
	})
}
