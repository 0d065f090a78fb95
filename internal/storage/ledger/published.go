package ledger

import (
	"sync"

	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// savedLane is a lane as a checkpoint has it.
type savedLane struct {
	index   *qindex.Snapshot
	durable bool
	// replica is nil unless the queue has one.
	replica *savedReplica
}

type savedReplica struct {
	state []byte
	// unapplied spans the messages of its pending entries.
	unapplied queuemachine.Range
}

// isStored reports whether a restart would find anything of the lane.
func (l savedLane) isStored() bool { return l.durable || l.replica != nil }

// publishedLanes is all lanes as of the last published checkpoint. Each
// checkpoint changes it in place, while GC may still go by an earlier one. So
// each version keeps what its successor replaced, for as long as GC refers to it.
type publishedLanes struct {
	// Only the checkpointer changes these, so it reads them without mu, which is a leaf.
	mu     sync.RWMutex
	lanes  map[records.Owner]savedLane
	latest *version
}

// version is publishedLanes as one checkpoint left it.
type version struct {
	of *publishedLanes
	// next is nil in the latest. Otherwise replaced has the lanes that differ in it.
	next     *version
	replaced map[records.Owner]savedLane
}

// publish makes changes, in which a lane with no index is gone.
func (p *publishedLanes) publish(changes []laneChange) *version {
	next := &version{of: p}
	replaced := make(map[records.Owner]savedLane, len(changes))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes == nil {
		p.lanes = make(map[records.Owner]savedLane, len(changes))
	}
	for _, change := range changes {
		replaced[change.owner] = p.lanes[change.owner]
		if change.index == nil {
			delete(p.lanes, change.owner)
		} else {
			p.lanes[change.owner] = change.savedLane
		}
	}
	if p.latest != nil {
		p.latest.next = next
		p.latest.replaced = replaced
	}
	p.latest = next
	return next
}

func (v *version) lane(owner records.Owner) savedLane {
	v.of.mu.RLock()
	defer v.of.mu.RUnlock()
	for ; v.next != nil; v = v.next {
		if l, differs := v.replaced[owner]; differs {
			return l
		}
	}
	return v.of.lanes[owner]
}

func (v *version) holds(ref msgstore.Ref) bool {
	l := v.lane(records.Owner(ref.Owner))
	if l.index == nil {
		return false
	}
	isUnapplied := l.replica != nil && l.replica.unapplied.From <= ref.Seq && ref.Seq < l.replica.unapplied.To
	return isUnapplied || l.index.Holds(ref.Seq)
}
