package multiraft

import (
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Committed entries are applied on the loop, which must never wait for the disk.
// So where a state machine would have to, its entries stay in the group's backlog,
// a goroutine prepares for all of them at once, and the loop then tries again.

func (g *Group) startApply(m *pb.Message) {
	g.backlog = append(g.backlog, m)
	if len(g.backlog) == 1 { // or else whoever works on the first goes on to this one
		g.applyBacklog()
	}
}

func (g *Group) applyBacklog() {
	done := 0
	for done < len(g.backlog) && g.finishApply(g.backlog[done]) {
		done++
	}
	g.backlog = slices.Delete(g.backlog, 0, done)
	if len(g.backlog) == 0 {
		g.quiet.notify()
		return
	}
	var entries []raftlog.Entry
	for _, m := range g.backlog {
		entries = append(entries, toLogEntries(m.Entries)...)
	}
	g.engine.running.Go(func() {
		switch err := g.prepareOrSupply(entries); {
		case err == nil:
			g.do(g.applyBacklog)
		case !errors.Is(err, errStopping):
			g.engine.ledger.Store().Fail(fmt.Errorf("applying the log of %s: %w", g.spec.Name, err))
		}
	})
}

func (g *Group) prepareOrSupply(entries []raftlog.Entry) error {
	if lack := g.spec.Replica.Lack(); lack != nil {
		return g.supply(lack)
	}
	return g.prepareOnceThereIsRoom(entries)
}

// prepareOnceThereIsRoom tries until the disk has room, or the engine is closed.
func (g *Group) prepareOnceThereIsRoom(entries []raftlog.Entry) error {
	for first := true; ; first = false {
		err := g.state.prepare(entries)
		if !disk.IsFull(err) {
			return err
		}
		if first {
			g.log.Warn("the disk is too full to apply a change; retrying until there is room", "error", err)
		}
		select {
		case <-time.After(roomPeriod):
		case <-g.engine.life.Done():
			return errStopping
		}
	}
}

// finishApply reports false if it has stopped short for the state machine to be prepared, and is to be called again.
func (g *Group) finishApply(m *pb.Message) bool {
	entries := m.Entries
	// Skip what an earlier call has applied, and what a snapshot has overtaken.
	for len(entries) > 0 && entries[0].GetIndex() <= max(g.applied, g.restored) {
		entries = entries[1:]
	}
	if len(entries) > 0 && !g.state.ready(entries[len(entries)-1].GetIndex()) {
		return false
	}
	for len(entries) > 0 {
		// A change of members is always the first entry of a run. So the members that
		// are stored with the run are right even if applying stops in the middle of it.
		n := 1
		for n < len(entries) && entries[n].GetType() != pb.EntryConfChange {
			n++
		}
		whole, err := g.applyRun(entries[:n])
		if err != nil {
			return true // the store has failed, and the node is stopping
		}
		if !whole {
			return false
		}
		entries = entries[n:]
	}
	g.respond(m.Responses)
	return true
}

// applyRun applies entries of which only the first may change the members, and
// reports whether it got through all of them.
func (g *Group) applyRun(entries []*pb.Entry) (whole bool, err error) {
	l := g.loop
	first := entries[0].GetIndex()
	last := entries[len(entries)-1].GetIndex()
	if entries[0].GetType() == pb.EntryConfChange {
		g.applyChange(entries[0])
	}
	reached, receipts, err := l.ledger.TryApply(g.spec.Replica, last, g.encodedMembers, l.receipts[:0])
	l.receipts = receipts
	if err != nil {
		return false, err
	}
	if reached < first {
		return false, nil
	}
	g.applied = reached
	g.appliedTerm = entries[reached-first].GetTerm()
	g.spec.Machine.Applied(l.receipts)
	g.wake()
	if g.applied >= g.appended {
		g.setInFlight(false)
	}
	g.tail.trim(min(g.expired, g.applied), 0)
	g.tail.trim(g.applied, max(l.tailBytes()/len(l.awake), idleTailBytes))
	return reached == last, nil
}
