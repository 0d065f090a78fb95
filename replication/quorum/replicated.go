package quorum

import (
	"fmt"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// replicated is a quorum queue on one node, and the multiraft.Machine of its replica there.
type replicated struct {
	typ  *Type
	def  meta.Queue
	host queue.Host
	// unled says that the queue was defined during this run: see multiraft.Spec.
	unled bool

	mu       sync.Mutex
	settings queue.Settings
	store    *ledger.Queue    // nil while it is being dropped, and after a deletion
	group    *multiraft.Group // nil unless there is a replica here
	leader   *leader
	deleted  bool
	// dropping is set while the replica is being emptied, and is closed when that is
	// done or the queue is deleted.
	dropping chan struct{}
}

// start opens the replica, if this node has one or is among the queue's founders.
// Data that is not this member's is dropped.
func (r *replicated) start() {
	self := r.typ.config.Self
	l := r.typ.config.Ledger
	replica := l.Replica(r.store)
	tx := l.Begin()
	member := tx.Progress(replica).Member
	_, _ = tx.Commit() // it wrote nothing
	r.store.Lock()
	messages := r.store.Ready().Count
	r.store.Unlock()

	// A node that has joined anew has another id than the one that wrote its data.
	foreign := member != 0 && member != self && member != departed
	if foreign {
		inherited, err := r.typ.config.Engine.Inherit(replica)
		if err != nil {
			r.typ.config.Logger.Error("could not take over a replica; it stays closed until the next start", "vhost", r.def.VHost, "queue", r.def.Name, "error", err)
			return
		}
		if inherited {
			member = self
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case member == self, member == 0 && slices.Contains(r.def.Members, self):
		r.open(r.def.Members)
	case member == 0 && len(r.typ.config.Nodes()) == 1:
		r.open([]uint64{self}) // a repair has kept the messages and not the log
	case foreign || messages > 0:
		r.typ.config.Logger.Warn("dropping a replica that has no Raft state of this member; its queue depends on the other replicas",
			"vhost", r.def.VHost, "queue", r.def.Name, "messages", messages)
		r.drop()
	}
}

// departed is the member id of a replica that was removed. It keeps a founder
// from starting over as if the queue were new.
const departed = 1 << 62

// open starts the replica's group, and needs mu.
func (r *replicated) open(founders []uint64) {
	r.group = r.typ.config.Engine.Open(multiraft.Spec{
		Name:       fmt.Sprintf("%s in vhost %s", r.def.Name, r.def.VHost),
		Replica:    r.typ.config.Ledger.Replica(r.store),
		Machine:    r,
		Founders:   founders,
		FirstIndex: 1,
		Size:       sizeOf(&r.def),
		Unled:      r.unled,
	})
}

// adopt starts an empty replica, which the leader will fill.
func (r *replicated) adopt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.group == nil && r.store != nil {
		r.open(nil)
	}
}

// drop empties the replica in the background, and needs mu.
func (r *replicated) drop() {
	if invariant.Enabled && (r.leader != nil || r.dropping != nil) {
		invariant.Failf("queue %d drops a replica that leads or is being dropped", r.def.ID)
	}
	old := r.store
	l := r.typ.config.Ledger
	r.store = nil
	r.group = nil
	r.dropping = make(chan struct{})
	r.typ.running.Go(func() {
		if err := l.Reset(old, departed); err != nil {
			r.typ.config.Logger.Error("could not drop a replica", "queue", r.def.Name, "error", err)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.deleted {
			l.Drop(old)
		} else {
			r.store = old
		}
		r.endDropping()
	})
}

// endDropping wakes those in awaitDrop, and needs mu.
func (r *replicated) endDropping() {
	if r.dropping != nil {
		close(r.dropping)
		r.dropping = nil
	}
}

func (r *replicated) currentGroup() *multiraft.Group {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.group
}

// describe returns how the replica here stands, if there is one.
func (r *replicated) describe() (replica queue.OwnReplica, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.group == nil {
		return replica, false
	}
	s := r.group.Status()
	replica = queue.OwnReplica{Term: s.Term, Compacted: s.Compacted, Applied: s.Applied, Commit: s.Commit, Last: s.Last}
	if r.leader != nil {
		replica.CommitLatency = r.leader.commitLatency.Load()
	}
	r.store.Lock()
	defer r.store.Unlock()
	ready := r.store.Ready()
	replica.Messages = ready.Count + r.store.Taken()
	replica.Bytes = ready.Bytes + r.store.TakenBytes()
	kept := r.store.Kept()
	replica.KeptMessages = kept.Count
	replica.KeptBytes = kept.Bytes
	return replica, true
}

func (r *replicated) configure(settings queue.Settings) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settings = settings
	if r.leader != nil {
		r.leader.Configure(settings)
	}
}

func (r *replicated) delete() {
	t := r.typ
	t.mu.Lock()
	delete(t.queues, r.def.ID)
	t.count(r.def, -1)
	t.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader != nil {
		r.leader.countDeleted()
	}
	r.resign()
	if r.group != nil {
		r.group.Close()
	}
	if r.store != nil {
		t.config.Ledger.Drop(r.store)
	}
	r.deleted = true
	r.group = nil
	r.store = nil
	r.endDropping()
}

// Applied implements multiraft.Machine.
func (r *replicated) Applied(receipts []ledger.Receipt) {
	r.mu.Lock()
	l := r.leader
	r.mu.Unlock()
	if l != nil {
		l.applied(receipts)
	}
}

// Evicted implements multiraft.Machine.
func (r *replicated) Evicted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.store != nil {
		r.typ.config.Logger.Info("dropping a replica that its queue goes on without", "vhost", r.def.VHost, "queue", r.def.Name)
		r.drop()
	}
}
