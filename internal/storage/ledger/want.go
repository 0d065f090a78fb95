package ledger

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Damage often covers many records, so the messages behind a damaged one are
// checked too, within these bounds, and fetched in the same round.
const (
	probeMessages = 1024
	probeBytes    = 8 << 20
)

// maxWanted is how many messages may be wanted before the ledger stops noting
// those that no reader waits for. They are found again when they are read.
const maxWanted = 1 << 14

// MendPatience is how long a request should wait for a damaged message. Consumers wait without limit.
const MendPatience = 5 * time.Second

// MendingError reports a replica's damaged message, which is still queued and
// is being fetched from the peers.
type MendingError struct {
	// Done is closed once the message is mended, or has left the queue.
	Done <-chan struct{}
}

func (*MendingError) Error() string {
	return "a damaged message has yet to be fetched from another replica"
}

// Await reports whether Done is closed by the deadline.
func (e *MendingError) Await(deadline time.Time) bool {
	select {
	case <-e.Done:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}

// wanted is a damaged message that has no intact copy here.
type wanted struct {
	replica *Replica
	loc     msgstore.Location
	reason  string
	done    chan struct{}

	// The rest is guarded by mending.mu.
	seq uint64
	// A quiet one is of the past, or only a scrub has met it (scrub.go).
	probed, givenUp, quiet bool
}

// Want names a message to the other replicas.
type Want struct {
	Seq uint64
	// Applied says that the message's entry is applied, so that its number means
	// the same everywhere. Index and Term are then those of the last applied
	// entry. Otherwise they are those of the message's own.
	Applied     bool
	Index, Term uint64
	// Size is that of the message's record.
	Size uint32
	// Quiet says that no reader needs the message yet. The peers are asked once, and nobody gives it up.
	Quiet bool

	addr msgstore.Address
}

// OnWant has found called whenever one of the replica's messages turns out to be
// damaged, and at once if one is. It is called under the ledger's locks.
func (r *Replica) OnWant(found func()) {
	r.onWant.Store(&found)
	if len(r.queue.ledger.mending.wantedOf(r)) > 0 {
		found()
	}
}

// want notes a damaged message. The caller keeps it from being released
// meanwhile, by the queue's lock or, if it is unapplied, by the Writer.
func (r *Replica) want(seq uint64, loc msgstore.Location, reason string) *MendingError {
	return r.addWant(seq, loc, reason, false)
}

func (r *Replica) addWant(seq uint64, loc msgstore.Location, reason string, quiet bool) *MendingError {
	l := r.queue.ledger
	l.mending.mu.Lock()
	w, known := l.mending.wanted[loc.Addr]
	if !known {
		w = &wanted{replica: r, seq: seq, loc: loc, reason: reason, done: make(chan struct{}), quiet: quiet}
		l.mending.wanted[loc.Addr] = w
	}
	w.quiet = w.quiet && quiet
	w.seq = seq // it may have been rewound
	l.mending.unlock()
	if found := r.onWant.Load(); found != nil && !known {
		(*found)()
	}
	return &MendingError{Done: w.done}
}

// readQueued is readMessage for a message that was queued a moment ago. A damaged
// one gives a *MendingError, or ErrLost if it has left since. It takes the
// queue's lock only on an error.
func (r *Replica) readQueued(reader *msgstore.Reader, item *qindex.Item) (payload []byte, tag uint64, err error) {
	q := r.queue
	payload, tag, err = q.ledger.readMessage(reader, &item.Entry)
	damage, damaged := errors.AsType[*msgstore.DamageError](err)
	if !damaged {
		return payload, tag, err
	}
	q.Lock()
	defer q.Unlock()
	e, err := r.queuedAt(item.Seq)
	if err != nil {
		return nil, 0, err
	}
	if e.Addr != item.Addr {
		return nil, 0, ErrLost
	}
	// A copy may have come since the first read. None can while the lock is held.
	payload, tag, err = q.ledger.readMessage(reader, &item.Entry)
	if !isDamage(err) {
		return payload, tag, err
	}
	if r.lane.IsKept(item.Seq) {
		return nil, 0, r.wantKept(item, damage.Reason)
	}
	return nil, 0, r.want(item.Seq, locate(&item.Entry), damage.Reason)
}

// wantKept has a reader wait until the peers have been tried, and then do without the message.
// Nothing is given up: it has left the queue, and one day leaves the past.
func (r *Replica) wantKept(item *qindex.Item, reason string) error {
	if r.askedInVain.CompareAndSwap(item.Addr, 0) {
		return ErrLost
	}
	return r.addWant(item.Seq, locate(&item.Entry), reason, true)
}

// queuedAt returns the ready, taken or kept message at seq, or else a hole. It needs the queue's lock.
func (r *Replica) queuedAt(seq uint64) (e qindex.Entry, err error) {
	if r.queue.dropped || !r.lane.Queued(seq) && !r.lane.IsKept(seq) {
		return e, nil
	}
	err = r.lane.EachWithKept(seq, func(item *qindex.Item) bool {
		if item.Seq == seq {
			e = item.Entry
		}
		return false
	})
	return e, err
}

// wantedOf lists what r wants, in order.
func (m *mending) wantedOf(r *Replica) (list []*wanted) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.wanted {
		if w.replica == r {
			list = append(list, w)
		}
	}
	slices.SortFunc(list, func(a, b *wanted) int { return cmp.Compare(a.seq, b.seq) })
	return list
}

// dropWants ends the wait for those of r's messages that have left the queue. It needs the queue's lock.
func (m *mending) dropWants(r *Replica) {
	m.mu.Lock()
	defer m.unlock()
	for addr, w := range m.wanted {
		if w.replica == r && !w.quiet && r.lane.IsKept(w.seq) {
			close(w.done)
			delete(m.wanted, addr)
		}
	}
}

// Wants returns the replica's damaged messages, in order.
func (l *Ledger) Wants(r *Replica) (wants []Want) {
	l.probe(r)
	w := l.store.Lock()
	defer w.Unlock()
	for _, found := range l.mending.wantedOf(r) {
		want := Want{
			Applied: true, Index: r.log.Progress.Applied, Term: r.log.Progress.AppliedTerm,
			Size: found.loc.Size, addr: found.loc.Addr,
		}
		l.mending.mu.Lock()
		want.Seq = found.seq
		want.Quiet = found.quiet
		l.mending.mu.Unlock()
		if i, e := r.log.Find(want.Seq); e != nil && e.Addr == uint64(want.addr) {
			want.Applied = false
			want.Index = r.log.Unapplied[i].Index
			want.Term = r.log.Unapplied[i].Term
		}
		wants = append(wants, want)
	}
	return wants
}

// probe reads the messages that follow the first one that a reader has newly found damaged.
func (l *Ledger) probe(r *Replica) {
	from, found := l.mending.nextProbe(r)
	if !found {
		return
	}
	var items []qindex.Item
	size := 0
	r.queue.Lock()
	if !r.queue.dropped {
		_ = r.queue.eachOf(r.lane, from, func(item *qindex.Item, _ bool) bool { // delivery reports an index that cannot be read
			items = append(items, *item)
			size += int(item.Size)
			return len(items) < probeMessages && size < probeBytes
		})
	}
	r.queue.Unlock()
	_ = l.store.View(func(reader *msgstore.Reader) error { // and likewise a log
		for i := range items {
			_, _, _ = r.readQueued(reader, &items[i]) // which notes what is damaged
		}
		return nil
	})
	l.mending.nextProbe(r) // what a probe finds does not start another
}

// nextProbe returns where to probe, if anywhere, and marks all that r wants as probed.
func (m *mending) nextProbe(r *Replica) (from uint64, found bool) {
	list := m.wantedOf(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range list {
		if w.quiet {
			continue
		}
		if !w.probed && !found {
			from = w.seq
			found = true
		}
		w.probed = true
	}
	return from, found && len(m.wanted) < maxWanted
}

// Mend stores a peer's copy of a wanted message. It does nothing if the message has left meanwhile.
func (l *Ledger) Mend(r *Replica, want Want, tag uint64, payload []byte) error {
	if !new(envelope.Sequence).Decode(payload, new(envelope.Envelope)) {
		return errors.New("a peer's copy of a message cannot be decoded")
	}
	if err := l.UseNewFormat(); err != nil {
		return err
	}
	head := records.AppendCopyHead(nil, msgstore.Location{Addr: want.addr, Size: want.Size})
	t := l.Begin()
	defer t.end()
	l.mending.mu.Lock()
	w := l.mending.wanted[want.addr]
	l.mending.mu.Unlock()
	if w == nil {
		return nil
	}
	// A queue that waits for the copy cannot be drained to make room for it.
	if err := t.ReserveVital(msgstore.RecordSize(len(head)+len(payload), 1)); err != nil {
		return err
	}
	refs := []msgstore.Ref{{Owner: uint64(r.lane.owner), Seq: want.Seq, Tag: tag}}
	loc := t.writer.Append(records.KindCopy, refs, head, payload)
	// Nobody waits for a sync: a copy that a crash takes is fetched again.
	if _, err := t.writer.Flush(); err != nil {
		return err
	}
	r.queue.Lock()
	defer r.queue.Unlock()
	l.mending.setCopy(t.writer, want.addr, loc)
	return nil
}

// GiveUp counts and logs wanted messages as lost, each once, unless they have left
// meanwhile. They stay wanted until the entry whose data it returns is applied.
func (l *Ledger) GiveUp(wants ...Want) (removal []byte) {
	var c queuemachine.Command
	for _, want := range wants {
		c.Dropped.Add(want.Seq, want.Seq+1)
		if w := l.mending.giveUp(want.addr); w != nil {
			l.reportLost(w.replica.queue.id, want.addr, 1, w.reason)
		}
	}
	return c.Data()
}

// giveUp returns nil unless the message is wanted, and was not given up before.
func (m *mending) giveUp(damaged msgstore.Address) *wanted {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.wanted[damaged]
	if w == nil || w.givenUp {
		return nil
	}
	w.givenUp = true
	return w
}
