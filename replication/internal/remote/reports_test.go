package remote_test

import (
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

func TestCountsAreUnknownUntilHeardAndThenLastKnown(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		n.publish(0, 3)
		pass(queue.ReportPeriod)
		n.cut()
		pass(time.Minute)
		if s := n.queue.Status(); s.Unknown || s.Ready != 3 || time.Since(s.Heard) < time.Minute || time.Since(s.Heard) > time.Minute+queue.ReportPeriod {
			t.Errorf("a minute after the loss of the leader, the status is %+v", s)
		}

		n.stop()
		n.startUnconnected()
		if s := n.queue.Status(); !s.Unknown {
			t.Errorf("a node that has heard nothing has the status %+v", s)
		}
		n.connect()
		if s := n.queue.Status(); s.Unknown || s.Ready != 3 {
			t.Errorf("once it has reached the leader, the status is %+v", s)
		}
	})
}

func TestANewLeaderDoesNotAnnounceItsQueueAsEmpty(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		n.publish(0, 3)
		r.changeLeader(n) // which returns before the first round of reports
		if s := n.queue.Status(); !n.queue.Served() || s.Ready != 3 {
			t.Errorf("under the new leader, the status is %+v", s)
		}
	})
}
