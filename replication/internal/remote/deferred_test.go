package remote_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func TestMessagesWaitForDiskSpaceWhileAcknowledgementsPassThem(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		n.publish(0, 3)
		w := n.consume(2)
		w.want(0, 2)
		r.disk.SetCapacity(r.disk.Used() + 100<<10)
		pass(time.Second)

		first := n.apply(queue.Batch{Messages: n.messages(3, 5), Settlements: w.settlement(queue.Ack, 0, 1)})
		second := make(chan outcome, 1)
		told := make(chan bool, 2)
		waiting := &queue.Batch{Messages: n.messages(5, 6), Stalled: func(stalled bool) { told <- stalled }}
		go n.gateway.Apply(nil, waiting, func(refused []int, err error) { second <- outcome{refused, err} })
		w.ack(1, 2)
		w.want(2, 3)
		w.ack(2, 3)
		r.wantCounts(0, 0)
		_, err := n.queue.Purge()
		r.check(err)
		pass(time.Minute)
		if len(first)+len(second) > 0 {
			r.t.Fatal("a publisher did not wait")
		}

		r.disk.SetCapacity(1 << 30)
		pass(5 * time.Second)
		r.wantStored(first)
		r.wantStored(second)
		if len(told) != 2 || !<-told || <-told {
			r.t.Fatal("the publisher was not told of its wait and of the end")
		}
		w.want(3, 5)
		w.ack(3, 5)
		w.want(5, 6)
	})
}

func TestFullHomeOfAClassicQueueHoldsUpNoOtherRequest(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		r.useClassic()
		n := r.addNode()
		n.publish(0, 2)
		w := n.consume(1)
		w.want(0, 1)
		r.disk.SetCapacity(r.disk.Used() + 100<<10)

		// The second would fit in the open segment, and is sent before the first is answered.
		large := n.messages(2, 3)
		large[0].Properties = make([]byte, 2<<20)
		first, second := make(chan outcome, 1), make(chan outcome, 1)
		holding := r.ledger.Begin()
		n.gateway.Apply(nil, &queue.Batch{Messages: large}, func(refused []int, err error) { first <- outcome{refused, err} })
		n.gateway.Apply(nil, &queue.Batch{Messages: n.messages(3, 4)}, func(refused []int, err error) { second <- outcome{refused, err} })
		_, err := holding.Commit()
		r.check(err)
		w.ack(0, 1)
		w.want(1, 2)
		w.ack(1, 2)
		r.wantCounts(0, 0)
		pass(time.Minute)
		if len(first)+len(second) > 0 {
			r.t.Fatal("a publisher did not wait")
		}

		r.disk.SetCapacity(1 << 30)
		pass(5 * time.Second)
		r.wantStored(first)
		r.wantStored(second)
		w.want(2, 3)
		w.ack(2, 3)
		w.want(3, 4)
	})
}

func TestMessagesThatWaitForDiskSpaceKeepTheirOrderUnderANewLeader(t *testing.T) {
	for name, lose := range map[string]func(*node){"refusal lost": (*node).loseAnswers, "refusal heard": func(*node) {}} {
		t.Run(name, func(t *testing.T) {
			onRig(t, unlimited(), func(r *rig) {
				n := r.addNode()
				n.publish(0, 1)
				r.disk.SetCapacity(r.disk.Used() + 100<<10)
				pass(time.Second)

				// The second batch is sent before the first is answered, and never arrives.
				lose(n)
				first, second := make(chan outcome, 1), make(chan outcome, 1)
				r.holdAnswers(func() {
					n.gateway.Apply(nil, &queue.Batch{Messages: n.messages(1, 2)}, func(refused []int, err error) { first <- outcome{refused, err} })
					synctest.Wait()
					n.loseRequests()
					n.gateway.Apply(nil, &queue.Batch{Messages: n.messages(2, 3)}, func(refused []int, err error) { second <- outcome{refused, err} })
				})
				rest()
				r.disk.SetCapacity(1 << 30)
				n.cut()
				r.changeLeader(n)
				pass(5 * time.Second)
				r.wantStored(first)
				r.wantStored(second)
				n.consume(10).want(0, 3)
			})
		})
	}
}

// holdAnswers runs during while the leader's disk syncs nothing.
func (r *rig) holdAnswers(during func()) {
	release := make(chan struct{})
	r.disk.SetHook(func(op fakedisk.Op) error {
		if op.Kind == fakedisk.Sync {
			<-release
		}
		return nil
	})
	during()
	close(release)
}
