package dispatch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// The store keeps a message that leaves if its note says so, and until it is told to forget it.
// The Dispatcher writes those notes, and the Pool's trimmer has it forget what is overdue.

const (
	// trimPeriod is by how much a message may outlast the window, beyond the coarseness of its time.
	trimPeriod = time.Second
	// holdTime is how long a search that holds the past keeps it from being trimmed, in milliseconds.
	holdTime = 10_000
	// settleTime is how long a note may take to reach the store, in milliseconds.
	settleTime = 60_000
	// maxUndoablePurges bounds those of one queue, which the store cannot merge.
	maxUndoablePurges = 100
)

// trimming is the state of a queue that the trimmer has. Times are in Unix milliseconds.
type trimming struct {
	// wantedUntil is how long it stays with the trimmer even with no past and no window.
	wantedUntil int64
	heldUntil   int64
	// yield is the share of the past that is to give way at the next trim.
	yield float64
	// lastPurge remembers the Size of a purge, which the store loses with the last message of a priority.
	lastPurge queue.UndoablePurge
}

// Leaving returns the note for messages that leave now. It needs no lock.
func (d *Dispatcher) Leaving(why leaving.Why) leaving.Note {
	if d.settings.Load().RewindWindow == 0 || why == leaving.Damaged || !d.pool.ledger.AllowsPast() {
		return leaving.Note{}
	}
	return leaving.Note{At: d.pool.ledger.Now(), Why: why}
}

// LeavingUndoably returns the note for a purge that can be undone for some time.
func (d *Dispatcher) LeavingUndoably(keepFor time.Duration) (leaving.Note, error) {
	if !d.pool.ledger.AllowsPast() {
		return leaving.Note{}, queue.ErrNoPast
	}
	d.store.Lock()
	defer d.store.Unlock()
	now := d.pool.ledger.Now()
	note := leaving.Note{At: now, Until: now + keepFor.Milliseconds(), Why: leaving.Purged}
	purges := map[int64]bool{}
	for departure := range d.store.Departures {
		if departure.Until > now {
			purges[departure.At] = true
			note.At = max(note.At, departure.At+1) // which tells it from the others
		}
	}
	if len(purges) >= maxUndoablePurges {
		return leaving.Note{}, queue.ErrTooManyPurges
	}
	d.needTrimming()
	return note, nil
}

// GiveWay implements queue.Keeper.
func (d *Dispatcher) GiveWay(share float64) {
	d.store.Lock()
	defer d.store.Unlock()
	state := d.needTrimming()
	state.yield = max(state.yield, min(share, 1))
	d.pool.trimmer.hurry()
}

// kept needs the lock.
func (d *Dispatcher) kept() (kept queue.Kept) {
	if d.trimming == nil {
		return kept
	}
	now := d.pool.ledger.Now()
	for departure := range d.store.Departures {
		if departure.Count == 0 {
			continue
		}
		if kept.Messages == 0 || departure.First < kept.Since {
			kept.Since = departure.First
		}
		kept.Messages += departure.Count
		kept.Bytes += departure.Bytes
		if departure.Until > now && departure.At > kept.Purge.At {
			kept.Purge = queue.UndoablePurge{At: departure.At, Until: departure.Until}
		}
		if departure.Until > now && departure.At == kept.Purge.At { // it has one for each priority
			kept.Purge.Messages += departure.Count
			kept.Purge.Size += departure.Count + departure.Gone
		}
	}
	if last := d.trimming.lastPurge; last.At == kept.Purge.At {
		kept.Purge.Size = max(kept.Purge.Size, last.Size)
	}
	d.trimming.lastPurge = kept.Purge
	return kept
}

// trimIfKeeping follows a change of settings or of leader. It needs the lock.
func (d *Dispatcher) trimIfKeeping() {
	hasWindow := d.settings.Load().RewindWindow > 0
	d.store.ExpectPast(hasWindow && d.pool.ledger.AllowsPast())
	if d.trimming != nil || hasWindow || d.store.HasPast() {
		d.needTrimming()
	}
}

// needTrimming needs the lock.
func (d *Dispatcher) needTrimming() *trimming {
	if d.trimming == nil {
		d.trimming = new(trimming)
		d.pool.trimmer.add(d)
	}
	d.trimming.wantedUntil = d.pool.ledger.Now() + settleTime
	return d.trimming
}

// trim forgets what is overdue.
func (d *Dispatcher) trim() {
	d.store.Lock()
	overdue := d.overdue()
	d.store.Unlock()
	if overdue == nil {
		return
	}
	d.owner.Forget(overdue)
	d.store.Lock()
	defer d.store.Unlock()
	d.tellWatchers()
}

// overdue also takes the queue from the trimmer once that has nothing more to do for it. It needs the lock.
func (d *Dispatcher) overdue() ledger.Overdue {
	state := d.trimming
	settings := d.settings.Load()
	now := d.pool.ledger.Now()
	isIdle := settings.RewindWindow == 0 && now > state.wantedUntil && !d.store.HasPast()
	if isIdle || d.state == stopped || d.store.Dropped() {
		d.trimming = nil
		d.pool.trimmer.remove(d)
		return nil
	}
	if state.yield > 0 {
		d.kept() // which notes lastPurge while it is whole
	}
	yield := state.yield
	state.yield = 0
	if now < state.heldUntil && yield == 0 {
		return nil
	}
	return d.store.Overdue(ledger.Retention{Now: now, Window: settings.RewindWindow, MaxBytes: settings.RewindBytes, Yield: yield})
}

// trimmer visits the queues that keep messages. It runs only while there are any.
type trimmer struct {
	workers *workers
	hurried chan struct{}

	mu      sync.Mutex
	queues  map[*Dispatcher]struct{}
	running bool
}

func newTrimmer(w *workers) *trimmer {
	return &trimmer{workers: w, hurried: make(chan struct{}, 1), queues: map[*Dispatcher]struct{}{}}
}

func (t *trimmer) add(d *Dispatcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queues[d] = struct{}{}
	if !t.running {
		t.running = true
		t.workers.submit(&t.workers.trimmers, t.run)
	}
}

func (t *trimmer) remove(d *Dispatcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.queues, d)
}

func (t *trimmer) hurry() {
	select {
	case t.hurried <- struct{}{}:
	default:
	}
}

func (t *trimmer) run() {
	for {
		select {
		case <-time.After(trimPeriod):
		case <-t.hurried:
		case <-t.workers.life.Done():
			return
		}
		round := t.nextRound()
		if len(round) == 0 {
			return
		}
		for _, d := range round {
			d.trim()
		}
	}
}

// nextRound returns the queues. If there are none, run must end.
func (t *trimmer) nextRound() []*Dispatcher {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = len(t.queues) > 0
	return slices.Collect(maps.Keys(t.queues))
}
