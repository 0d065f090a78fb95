package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
)

// firstOfTwo returns node 1 of two, with only its leases and its waits. Its time is the bubble's.
func firstOfTwo(t *testing.T) *Cluster {
	c := &Cluster{life: t.Context()}
	started := time.Now()
	c.leases = newLeases(1, 1, leasedRoster(2), func() time.Duration { return time.Since(started) }, c.changes.notify)
	c.leases.setEnabled(true)
	return c
}

func TestWaitEndsAtTheChangeOrExpiryThatSatisfiesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := firstOfTwo(t)
		started := time.Now()
		const askedAt = 100 * time.Millisecond
		time.AfterFunc(askedAt, func() { c.leases.receiveGrant(2, grant{run: c.leases.run, askedAt: askedAt}) })
		c.leases.setApplied(2)
		for _, wait := range []struct {
			what      string
			condition func() bool
			ends      time.Duration
		}{
			{"a lease", c.leases.held, askedAt},
			{"its end", func() bool { return !c.leases.held() }, askedAt + leaseTime},
			{"the end of a grant to a silent peer", func() bool { return c.leases.hasSpread(2) }, grantTime},
		} {
			if met := c.await(wait.condition, nil, time.Minute); !met || time.Since(started) != wait.ends {
				t.Fatalf("the wait for %s gave %t at %v, want true at %v", wait.what, met, time.Since(started), wait.ends)
			}
		}
		if c.await(c.leases.held, nil, time.Minute) {
			t.Error("a lease came from nowhere")
		}
	})
}

func TestLeaseAlarmThatIsRaisedLateDoesNotLast(t *testing.T) {
	withFounder(t, func(t *testing.T, c *Cluster) {
		b := c.broker.Load()
		b.SetAlarm(broker.Lease, true)
		time.Sleep(tickPeriod)
		synctest.Wait()
		if alarm := b.Alarm(); alarm != nil {
			t.Errorf("the node holds a lease, and has an alarm for %v", alarm.Resources)
		}
	})
}
