package dispatch

import (
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/core/queue"
)

func TestCreditFollowsTheExampleInItsComment(t *testing.T) {
	window := new(queue.Window)
	window.SetLimit(3)
	a, b := Credit{Prefetch: 2, Window: window}, Credit{Prefetch: 2, Window: window}
	for i, step := range []struct {
		do         func() bool
		ownA, ownB int
		room       bool
	}{
		{func() bool { return a.Take() && a.Own() == 1 && a.Take() }, 0, 2, true},
		{b.Take, 0, 1, false},
		{func() bool { return !b.Take() }, 0, 1, false},
		{func() bool { a.Refund(1); return a.IsShared() }, 1, 1, true},
		{b.Take, 1, 0, false},
	} {
		if !step.do() || a.Own() != step.ownA || b.Own() != step.ownB || a.WindowHasRoom() != step.room {
			t.Fatalf("step %d leaves %+v and %+v", i, a, b)
		}
	}
}

func TestCreditUnderEachKindOfWindow(t *testing.T) {
	for name, c := range map[string]struct {
		noAck           bool
		prefetch, limit int
		taken, grant    int
	}{
		"its own prefetch":           {prefetch: 5, taken: 5, grant: 5},
		"a smaller window":           {prefetch: 5, limit: 2, taken: 2, grant: 2},
		"a larger window":            {prefetch: 5, limit: 9, taken: 5, grant: 5},
		"a window that grants none":  {prefetch: 5, limit: queue.NoCredit},
		"no acknowledgements at all": {noAck: true, prefetch: 1, limit: queue.NoCredit, taken: 100, grant: noAckGrant},
	} {
		credit := NewCredit(&queue.ConsumerOptions{NoAck: c.noAck, Prefetch: c.prefetch, Window: new(queue.Window)})
		credit.Window.SetLimit(c.limit)
		for round := range 2 { // a refund gives all of it back
			for credit.Unsettled() < 100 && credit.Own() > 0 && credit.Take() {
			}
			if credit.Unsettled() != c.taken || credit.Grant() != c.grant {
				t.Errorf("%s, round %d: took %d, and grants %d", name, round, credit.Unsettled(), credit.Grant())
			}
			credit.Refund(credit.Unsettled())
		}
	}
}

func TestALoweredPrefetchLeavesNoCreditUntilEnoughIsSettled(t *testing.T) {
	c := Credit{Prefetch: 3, Window: new(queue.Window)}
	for range 3 {
		c.Take()
	}
	c.Prefetch = 1
	var own []int
	for range 3 {
		c.Refund(1)
		own = append(own, c.Own())
	}
	if !slices.Equal(own, []int{0, 0, 1}) {
		t.Errorf("its credit went %v", own)
	}
}
