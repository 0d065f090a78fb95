package remote_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// addBusyNode returns a node that has messages unanswered for so many other
// queues that it holds small parts back.
func (r *rig) addBusyNode() *node {
	n := r.addNode()
	m := n.messages(0, 1)
	m[0].Queues = nil
	for id := range uint64(remote.BusyQueues) {
		m[0].Queues = append(m[0].Queues, n.gateway.Open(remote.Spec{ID: 100 + id, Replicated: true}))
	}
	n.submit(m)
	return n
}

// submit is apply for messages, but lets no time go by.
func (n *node) submit(messages []queue.Message) chan outcome {
	done := make(chan outcome, 1)
	n.gateway.Apply(nil, &queue.Batch{Messages: messages}, func(refused []int, err error) { done <- outcome{refused, err} })
	return done
}

// submitAndHold submits the messages 0 to 5 in three batches, of which the last two must be held.
func (n *node) submitAndHold() []chan outcome {
	n.rig.t.Helper()
	outcomes := []chan outcome{n.submit(n.messages(0, 1)), n.submit(n.messages(1, 3)), n.submit(n.messages(3, 6))}
	n.wantHeld(2)
	return outcomes
}

func (n *node) wantHeld(want int) {
	n.rig.t.Helper()
	if got := n.queue.HeldParts(); got != want {
		n.rig.t.Errorf("%d parts are held, want %d", got, want)
	}
}

func (r *rig) wantAllStored(outcomes []chan outcome) {
	r.t.Helper()
	for _, done := range outcomes {
		r.wantStored(done)
	}
}

func TestMergedPartsKeepTheirOrder(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addBusyNode()
		var outcomes []chan outcome
		r.holdAnswers(func() {
			outcomes = n.submitAndHold()
			large := n.messages(6, 7)
			large[0].Properties = make([]byte, remote.FullPart)
			outcomes = append(outcomes, n.submit(large))
			n.wantHeld(0)
			outcomes = append(outcomes, n.submit(n.messages(7, 8)), n.submit(n.messages(8, 10)))
			n.wantHeld(2)
		})
		r.wantAllStored(outcomes)
		n.consume(20).want(0, 10)
	})
}

func TestEachPublisherOfAMergedPartGetsItsOwnRefusals(t *testing.T) {
	settings := unlimited()
	settings.MaxLength = 4
	settings.Overflow = queue.RejectPublish
	onRig(t, settings, func(r *rig) {
		n := r.addBusyNode()
		var sent, taken, split, refused chan outcome
		r.holdAnswers(func() {
			sent = n.submit(n.messages(0, 1))
			taken = n.submit(n.messages(1, 3))
			// The first goes nowhere, so places in the batch differ from those in the part.
			messages := n.messages(2, 6)
			messages[0].Queues = nil
			split = n.submit(messages)
			refused = n.submit(n.messages(6, 8))
			n.wantHeld(3)
		})
		r.wantStored(sent)
		r.wantStored(taken)
		r.wantStored(split, 2, 3)
		r.wantStored(refused, 0, 1)
		n.consume(20).want(0, 4)
	})
}

func TestCallSeesThePartsThatWereHeldBeforeIt(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addBusyNode()
		purged := make(chan int64, 1)
		r.holdAnswers(func() {
			n.submitAndHold()
			go func() {
				count, err := n.queue.Purge()
				if err != nil {
					t.Error(err)
				}
				purged <- count
			}()
			synctest.Wait()
		})
		if count := <-purged; count != 6 {
			t.Errorf("%d messages were purged, want 6", count)
		}
		r.wantCounts(0, 0)
	})
}

func TestHeldPartsAreStoredOnceUnderANewLeader(t *testing.T) {
	for name, lose := range map[string]func(*node){"request lost": (*node).loseRequests, "answer lost": (*node).loseAnswers} {
		t.Run(name, func(t *testing.T) {
			onRig(t, unlimited(), func(r *rig) {
				n := r.addBusyNode()
				lose(n)
				outcomes := n.submitAndHold()
				rest()
				r.changeLeader(n)
				r.wantAllStored(outcomes)
				n.consume(20).want(0, 6)
			})
		})
	}
}

func TestHeldPartsKeepTheirOrderBehindOneThatFindsNoRoom(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addBusyNode()
		r.disk.SetCapacity(r.disk.Used() + 100<<10)
		pass(time.Second)
		var outcomes []chan outcome
		r.holdAnswers(func() { outcomes = n.submitAndHold() })
		r.wantCounts(0, 0)
		r.disk.SetCapacity(1 << 30)
		pass(5 * time.Second)
		r.wantAllStored(outcomes)
		n.consume(20).want(0, 6)
	})
}

func TestHeldPartsEndWithTheirQueue(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addBusyNode()
		n.loseRequests()
		outcomes := n.submitAndHold()
		n.queue.Delete()
		r.wantAllStored(outcomes)
	})
}

func TestStalledQueueStopsSharingBundlesThatItsHeldPartsKeep(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addBusyNode()
		other := n.gateway.Open(remote.Spec{ID: 2, Replicated: true})
		n.loseAnswers()
		outcomes := n.submitAndHold()
		messages := n.messages(6, 8)
		messages[1].Queues = []queue.Queue{other}
		messages[1].Body = make([]byte, 17<<20)
		n.submit(messages)
		if !n.queue.IsLagging() {
			t.Error("a queue whose held part keeps 17 MiB in memory may go on sharing bundles")
		}
		n.reset()
		r.wantAllStored(outcomes)
		if n.queue.IsLagging() {
			t.Error("the queue still lags after all its parts are answered")
		}
	})
}
