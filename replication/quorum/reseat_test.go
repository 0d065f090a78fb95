package quorum

import (
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/multiraft"
)

func TestReseatingAndDiscardingGoByTheEndOfTheLog(t *testing.T) {
	const id = 1
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	typ, _ := start(t)
	typ.Start()
	q, err := typ.Open(meta.Queue{ID: id, Members: []uint64{1}},
		queue.NoLimits(), idleHost{})
	check(err)
	// publish returns the replica's position once it has so many messages.
	publish := func(seq uint64, want int64) multiraft.Position {
		t.Helper()
		_, err := q.(queue.Remote).CurrentStatus() // waits for a leader
		check(err)
		r := typ.find(id)
		r.mu.Lock()
		l := r.leader
		r.mu.Unlock()
		stored := make(chan error, 1)
		batch := &queue.Batch{Messages: []queue.Message{{TTL: queue.Unlimited}}}
		l.Apply(raftlog.Request{Node: 2, Seq: seq, Floor: seq}, batch, func(_ []int, err error) { stored <- err })
		check(<-stored)
		if got := typ.Ready(id); got != want {
			t.Fatalf("the replica has %d messages, want %d", got, want)
		}
		positions, err := typ.config.Engine.Positions()
		check(err)
		return positions[id]
	}

	first := publish(1, 1)
	seam := multiraft.Seam{Last: first.Last, LastTerm: first.LastTerm, HighestIndex: first.Last}
	check(typ.Reseat(id, seam))
	second := publish(2, 2)
	if typ.Reseat(id, seam) == nil || typ.Discard(id, first.Last, first.LastTerm) == nil {
		t.Fatal("an order from before the seam was carried out")
	}
	check(typ.Discard(id, second.Last, second.LastTerm))
	check(typ.Reseat(id, multiraft.Seam{}))
	if third := publish(3, 1); third.Term <= second.Term {
		t.Errorf("the term fell from %d to %d", second.Term, third.Term)
	}
}
