package front

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

type source struct {
	name    string
	timeout time.Duration
}

func (s *source) Timeout() time.Duration { return s.timeout }

// list is an Unacked whose deliveries have their tags for ids.
type list struct {
	Unacked[*source]
	length  atomic.Int64
	lastTag uint64
}

func (r *rig) newList() *list {
	l := &list{}
	l.Init(r.conn, UnackedHooks{
		Length:   &l.length,
		TimedOut: func(timeout time.Duration) { r.record("timed out after", timeout) },
		Resume:   func() { r.record("resumed") },
	})
	return l
}

func (l *list) deliver(from *source, count int) bool {
	deliveries := make([]Delivery[*source], count)
	for i := range deliveries {
		l.lastTag++
		deliveries[i] = Delivery[*source]{Tag: l.lastTag, ID: l.lastTag, Source: from}
	}
	return l.Track(deliveries)
}

func (l *list) settle(acks ...Ack) { l.Settle(acks, new(Settlements[*source])) }

func tagsOf(deliveries []Delivery[*source]) (tags []uint64) {
	for _, d := range deliveries {
		tags = append(tags, d.Tag)
	}
	return tags
}

func TestAcksSettleEachDeliveryOnceAndInGroups(t *testing.T) {
	type test struct {
		acks          []Ack
		known, acked  int
		settled, left string
	}
	forEach(t, map[string]test{
		"in order":     {acks: []Ack{{Tag: 1}, {Tag: 2}}, known: 2, acked: 2, settled: "[ack a[1 2]]", left: "[3 4 5 6]"},
		"out of order": {acks: []Ack{{Tag: 6}, {Tag: 4}, {Tag: 1}}, known: 3, acked: 3, settled: "[ack a[6 1] ack b[4]]", left: "[2 3 5]"},
		"multiple": {
			acks:  []Ack{{Tag: 2, Outcome: queue.Requeue}, {Tag: 5, Multiple: true}},
			known: 2, acked: 4, settled: "[requeue a[2] ack a[1 5] ack b[3 4]]", left: "[6]",
		},
		"all":                 {acks: []Ack{{Multiple: true, Outcome: queue.Reject}}, known: 1, settled: "[reject a[1 2 5 6] reject b[3 4]]", left: "[]"},
		"all of none":         {acks: []Ack{{Multiple: true}, {Multiple: true}}, known: 2, acked: 6, settled: "[ack a[1 2 5 6] ack b[3 4]]", left: "[]"},
		"twice":               {acks: []Ack{{Tag: 3}, {Tag: 3}, {Tag: 1}}, known: 1, acked: 1, settled: "[ack b[3]]", left: "[1 2 4 5 6]"},
		"zero":                {acks: []Ack{{Tag: 0}}, settled: "[]", left: "[1 2 3 4 5 6]"},
		"multiple up to none": {acks: []Ack{{Tag: 7, Multiple: true}}, settled: "[]", left: "[1 2 3 4 5 6]"},
	}, func(r *rig, c test) {
		l := r.newList()
		a := &source{name: "a"}
		l.deliver(a, 2)
		l.deliver(&source{name: "b"}, 2)
		l.deliver(a, 2)
		var settled Settlements[*source]
		var p fakePublisher
		known, acked := l.Settle(c.acks, &settled)
		settled.Send(&p)
		r.is([]int{known, acked}, []int{c.known, c.acked})
		r.is(p.settled, c.settled)
		r.is(len(p.pending), min(len(p.settled), 1))
		length := l.length.Load()
		r.is(r.server.Memory.Deliveries.Used(), length*DeliveryMemory)
		left := l.End()
		r.is(tagsOf(left), c.left)
		r.is(len(left), length)
	})
}

func TestTentativeSettlementsStayChargedUntilTheirEnd(t *testing.T) {
	forEach(t, map[string]bool{"commit": true, "rollback": false}, func(r *rig, commit bool) {
		l := r.newList()
		l.deliver(&source{}, 4)
		var tentative Tentative[*source]
		l.SettleTentatively([]Ack{{Tag: 3}, {Tag: 1}}, &tentative)
		r.is([]int64{l.length.Load(), l.Unsettled()}, "[2 4]")
		if commit {
			l.Commit(&tentative)
			r.is(tagsOf(l.End()), "[2 4]")
		} else {
			l.Rollback(&tentative)
			r.is(tagsOf(l.End()), "[1 2 3 4]")
		}
	})
}

func TestAListTakesDeliveriesUntilItEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.newList()
		l.deliver(&source{}, 2)
		r.is(tagsOf(l.TakeAll()), "[1 2]")
		r.is(l.deliver(&source{}, 1), true)
		r.is(tagsOf(l.End()), "[3]")
		r.is(l.deliver(&source{}, 1), false)
	})
}

func TestAListFreesTheSpaceOfABurst(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.newList()
		l.deliver(&source{}, 10*keptDeliveries)
		l.settle(Ack{Tag: l.lastTag - 1, Multiple: true})
		r.is(cap(l.deliveries) <= keptDeliveries, true)
		r.is(len(l.End()), 1)
	})
}

func TestDeliveriesTimeOutByTheirOwnSource(t *testing.T) {
	type test struct {
		// The deliveries have timeouts of 10, 5 and no seconds.
		acks []Ack
		want string
	}
	forEach(t, map[string]test{
		"the earliest":         {want: "timed out after 5s"},
		"the next, if settled": {acks: []Ack{{Tag: 2}}, want: "timed out after 10s"},
		"none":                 {acks: []Ack{{Tag: 2, Multiple: true}}},
	}, func(r *rig, c test) {
		l := r.newList()
		for _, timeout := range []time.Duration{10 * time.Second, 5 * time.Second, 0} {
			l.deliver(&source{timeout: timeout}, 1)
		}
		l.settle(c.acks...)
		r.runTasks()
		if len(r.events) == 0 && l.timerAt != 0 {
			r.runTasks()
		}
		r.saw(c.want)
		l.End()
	})
}

func TestARolledBackDeliveryTimesOutBeforeALaterOne(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.newList()
		l.deliver(&source{timeout: time.Second}, 1)
		l.deliver(&source{timeout: time.Hour}, 1)
		var tentative Tentative[*source]
		l.SettleTentatively([]Ack{{Tag: 1}}, &tentative)
		r.runTasks()
		r.saw("")
		rolledBack := time.Now()
		l.Rollback(&tentative)
		r.runTasks()
		r.saw("timed out after 1s")
		r.is(time.Since(rolledBack), "0s")
		l.End()
	})
}

func TestTheLessMemoryIsLeftTheFewerDeliveriesAListMayHave(t *testing.T) {
	type test struct {
		// othersUse is in quarters of the allowance.
		othersUse       int64
		listed, mayRead int
	}
	forEach(t, map[string]test{
		"plenty":         {othersUse: 1, listed: modestUnacked, mayRead: writeSize},
		"half and few":   {othersUse: 2, listed: modestUnacked - 1, mayRead: writeSize},
		"half and many":  {othersUse: 2, listed: modestUnacked, mayRead: 0},
		"spent and few":  {othersUse: 4, listed: leastUnacked - 1, mayRead: 1},
		"spent and many": {othersUse: 4, listed: leastUnacked, mayRead: 0},
	}, func(r *rig, c test) {
		allowance := r.server.Memory.Deliveries
		defer leave(allowance, allowance.Limit()/4*(4-c.othersUse))()
		l := r.newList()
		defer l.End()
		l.deliver(&source{}, c.listed)
		r.conn.Writer.WriteNow(func() { r.is(l.ReadBudget(), c.mayRead) })
		if c.mayRead == 0 {
			r.runTasks()
			r.saw("resumed")
		}
		l.Unthrottle()
		r.saw("")
	})
}

type discardingPublisher struct{}

func (discardingPublisher) Send(func([]int, error))                 {}
func (discardingPublisher) Settle(*source, queue.Outcome, []uint64) {}

func TestTrackingAndSettlingAllocateNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.newList()
		from := &source{}
		deliveries := make([]Delivery[*source], 100)
		acks := make([]Ack, len(deliveries))
		var settled Settlements[*source]
		r.is(testing.AllocsPerRun(10, func() {
			for i := range deliveries {
				l.lastTag++
				deliveries[i] = Delivery[*source]{Tag: l.lastTag, Source: from}
				acks[i] = Ack{Tag: l.lastTag, Outcome: queue.Outcome(i % 2)}
			}
			l.Track(deliveries)
			l.Settle(acks, &settled)
			settled.Send(discardingPublisher{})
		}), 0)
	})
}
