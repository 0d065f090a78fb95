package ledger

import (
	"slices"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Replica is this node's copy of a Raft group: its log, and the state machine that
// the log drives over the queue's one lane. The Writer guards it, and applying
// takes the queue's lock too.
type Replica struct {
	queue *Queue
	// lane may be ahead of the log, by what a snapshot brought before it was cut short.
	lane    *lane
	log     raftlog.Log
	machine queuemachine.Machine
	placed  placedTail
	// sharedBelow follows the last message that may share its payload with another queue.
	sharedBelow uint64
	// emptied counts the times that Reset has begun. Changing it takes the queue's lock too.
	emptied uint64
	// fetches is set while applying stops at a lack. suppliedBelow follows the
	// last rewound message that has been seen to. The queue's lock guards both.
	fetches       bool
	suppliedBelow uint64
	lack          atomic.Pointer[Lack]
	// askedInVain is the address of the last damaged message of the past that no peer supplied.
	askedInVain atomic.Uint64

	damaged atomic.Bool
	// unfound counts the messages that its rebuilt index lacks, until they are reported.
	unfound atomic.Int64
	onWant  atomic.Pointer[func()]
}

// Replica returns the replica behind q, making an unused one if there is none.
func (l *Ledger) Replica(q *Queue) *Replica {
	w := l.store.Lock()
	defer w.Unlock()
	q.Lock()
	defer q.Unlock()
	return q.makeReplica()
}

func (q *Queue) makeReplica() *Replica {
	if q.replica != nil {
		return q.replica
	}
	lane := q.lane(0)
	if lane == nil {
		lane = q.addLane(0, nil)
	}
	r := &Replica{queue: q, lane: lane, log: raftlog.Log{Group: q.id, NextSeq: lane.Next()}}
	r.sharedBelow = lane.Next() // a repair may have left messages, and they may be aliases
	r.machine.Order = laneOrder{r}
	q.replica = r
	q.ledger.replicas.Store(q.id, r)
	q.noteChanged(lane)
	return r
}

// Group returns the id of the Raft group, which is that of its queue.
func (r *Replica) Group() uint64 { return r.queue.id }

// Queue returns the replica's messages.
func (r *Replica) Queue() *Queue { return r.queue }

// AwaitPage reads the index page at which TryApply stopped. It needs no lock, and
// reports false if the store has failed.
func (r *Replica) AwaitPage() bool { return r.queue.AwaitPage() }

// Damaged reports whether the replica has lost Raft state. A damaged message
// is no such loss: it is one of the Wants.
func (r *Replica) Damaged() bool { return r.damaged.Load() }

// SetDamaged notes such a loss, or with false that the replica is to do without what it has lost.
func (r *Replica) SetDamaged(damaged bool) {
	r.damaged.Store(damaged)
	r.queue.ledger.changes.addLanes(records.OwnerOf(r.queue.id, 0))
	if !damaged {
		r.queue.ledger.reportUnfound(r.queue.id, r.unfound.Swap(0))
	}
}

// Progress returns the Raft state.
func (t *Tx) Progress(r *Replica) raftlog.Progress { return r.log.Progress }

// checkpointState encodes all of the replica but its lane.
func (r *Replica) checkpointState() []byte {
	saved := records.Replica{Log: r.log, Machine: r.machine.State, Damaged: r.Damaged(), SharedBelow: r.sharedBelow}
	return saved.Encode()
}

func (r *Replica) restore(saved records.Replica) {
	r.log = saved.Log
	r.sharedBelow = saved.SharedBelow
	r.machine.Restore(saved.Machine)
	r.damaged.Store(saved.Damaged)
}

// truncate drops the unapplied entries from index on.
func (r *Replica) truncate(index uint64) { r.log.Truncate(index, r.release) }

func (r *Replica) release(bodies []qindex.Entry) {
	for i := range bodies {
		if bodies[i].Addr != 0 {
			r.queue.ledger.tx.release(&bodies[i])
		}
	}
}

// progressSize bounds a KindProgress record less its membership, and a KindEntry record less its data.
const progressSize = 128

// MaxEntrySize bounds the LogSize of the messages of one entry, since an entry
// is one flush. It leaves the rest of a segment to the entry's command.
const MaxEntrySize = msgstore.MaxSegmentSize - 16<<20

// LogSize bounds the log space that Append and SetProgress take, for Reserve.
// Entries that name their messages need a Planner.
func LogSize(entries []raftlog.Entry, membership []byte) int {
	size := progressSize + len(membership)
	for i := range entries {
		size += progressSize + len(entries[i].Data)
		_, bodies := raftlog.Split(entries[i].Data)
		for _, payload := range raftlog.Payloads(bodies) {
			size += payloadOverhead(payload)
		}
	}
	return size
}

// Append stores entries, in the place of any that have their indexes. The
// messages of each become records of their own, just before it.
func (t *Tx) Append(r *Replica, entries []raftlog.Entry) {
	if len(entries) == 0 || r.queue.dropped {
		return
	}
	t.durable = true
	r.queue.noteChanged(r.lane)
	r.truncate(entries[0].Index)
	for _, e := range entries {
		var bodies []qindex.Entry
		if e.Bundles != nil {
			bodies = t.appendNamed(r, &e)
			e.Data = raftlog.CommandOf(e.Data)
			e.Bundles = nil
		} else if e.HasCommand(r.Group()) {
			command, encoded := raftlog.Split(e.Data)
			bodies = t.appendBodies(r, encoded)
			e.Data = command
		}
		t.head = records.AppendEntryHead(t.head[:0], r.Group(), &e)
		t.writer.Append(records.KindEntry, nil, t.head, e.Data)
		r.log.Append(e, bodies)
	}
}

func (t *Tx) appendBodies(r *Replica, encoded []byte) []qindex.Entry {
	var sequence envelope.Sequence
	ref := msgstore.Ref{Owner: uint64(r.lane.owner), Seq: r.log.TailSeq()}
	bodies := t.bodies[:0]
	for tag, payload := range raftlog.Payloads(encoded) {
		ref.Tag = tag
		bodies = append(bodies, t.appendBody(records.KindReplicated, ref, &sequence, payload))
		ref.Seq++
	}
	t.bodies = bodies
	return slices.Clone(bodies) // one allocation of the right size
}

// appendBody writes the next payload of a sequence as a replica's message.
func (t *Tx) appendBody(kind uint8, ref msgstore.Ref, sequence *envelope.Sequence, payload []byte) qindex.Entry {
	entry := t.encoder.appendBody(kind, ref, sequence, payload)
	if t.encoder.origin != nil {
		t.ledger.noteAnnotated()
	}
	return entry
}

// SetProgress logs the Raft state. Applied and AppliedTerm are Apply's and
// Install's to change, except to start an unused replica.
func (t *Tx) SetProgress(r *Replica, p raftlog.Progress) {
	if r.queue.dropped {
		return
	}
	r.log.Progress = p
	r.queue.noteChanged(r.lane)
	t.head = records.AppendProgress(t.head[:0], r.Group(), &p)
	t.appendRecord(records.KindProgress, t.head)
}
