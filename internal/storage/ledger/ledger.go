package ledger

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Options configure a Ledger.
type Options struct {
	// Store's Manual also leaves Sweep to the caller.
	Store msgstore.Options
	// Name returns what to call a queue in reports. It must not use the ledger.
	Name func(queue uint64) string
	// Clock is the wall clock from which expiry times start. Nil means time.Now.
	Clock func() time.Time
	// BeforeNewFormat, if set, must succeed before anything is stored that release 0.1 cannot read.
	BeforeNewFormat func() error
	// KeepFormat has the ledger do without newer formats, where it can, until
	// UseNewFormat is called. A cluster member can then go back to release 0.1.
	KeepFormat bool
	// BeforeRebuild, if set, must succeed before damaged index blocks are rebuilt. It is given the first.
	BeforeRebuild func(qindex.Fault) error
	// IndexLimits are lowered by tests, so that few queues share index files.
	IndexLimits qindex.Limits
}

// Ledger holds the queues of one node.
type Ledger struct {
	store   *msgstore.Store
	indexes qindex.Directory
	options Options
	log     *slog.Logger
	drops   *drops.Recorder
	clock   clock

	// Guarded by the store's Writer.
	queues   map[uint64]*Queue
	sweeping []*Queue // in the order in which they are swept
	tx       Tx

	changes  changes
	timeline timeline
	// addressMaps is for the one goroutine that rebuilds an index.
	addressMaps map[uint64]*addressMap

	mending mending
	bundles bundle.Cache
	// replicas holds each *Replica by its queue's id, for those who cannot take the Writer.
	replicas sync.Map

	unsaved       atomic.Int64 // entries that a checkpoint would move to disk
	unsavedQueues atomic.Int64 // that have any
	lost, rebuilt atomic.Int64
	// While backups run no index file is removed, and resets tells them of one that is reused.
	backups, resets atomic.Int64

	upgrading  sync.Mutex
	upgraded   atomic.Bool
	allowsPast atomic.Pointer[func() bool]

	sweepWanted chan struct{}
	sweeper     sync.WaitGroup
	closing     chan struct{}
}

// Open recovers the ledger in dir. The caller then claims each queue that
// still exists with Queue, and calls DropUnclaimed.
func Open(dir string, options Options) (*Ledger, error) {
	if options.Store.FS == nil {
		options.Store.FS = disk.OS
	}
	if options.Store.Logger == nil {
		options.Store.Logger = slog.New(slog.DiscardHandler)
	}
	if options.Name == nil {
		options.Name = func(queue uint64) string { return fmt.Sprintf("#%d", queue) }
	}
	if options.Clock == nil {
		options.Clock = time.Now
	}
	l := &Ledger{
		options:     options,
		log:         options.Store.Logger,
		drops:       drops.NewRecorder(options.Store.Logger),
		queues:      map[uint64]*Queue{},
		sweepWanted: make(chan struct{}, 1),
		closing:     make(chan struct{}),
	}
	l.clock = startClock(options.Clock())
	l.tx.ledger = l
	l.tx.release = l.release
	l.mending.copies = records.Copies{}
	l.mending.wanted = map[msgstore.Address]*wanted{}
	l.indexes = qindex.Directory{
		FS:       options.Store.FS,
		Path:     filepath.Join(dir, "index"),
		ReadOnly: options.Store.ReadOnly,
		HealAll:  l.rebuildIndexes,
		OnHole:   l.noteHole,
		OnLost:   l.noteLost,
		OnKeep:   l.noteKept,
		MayShare: l.AllowsNewFormat,
		Limits:   options.IndexLimits,
	}

	options.Store.Formats = l
	var err error
	l.store, err = msgstore.Open(dir, options.Store)
	if err != nil {
		return nil, err
	}
	l.indexes.FS = l.store.FS()
	if !options.Store.ReadOnly {
		err = l.indexes.FS.MkdirAll(l.indexes.Path)
	}
	if err == nil {
		err = l.store.Recover(newStoreIndex(l))
	}
	if err != nil {
		l.drops.Close()
		_ = l.store.Close() // it can only repeat the error
		return nil, err
	}
	if !options.Store.Manual && !options.Store.ReadOnly {
		l.sweeper.Go(l.runSweeper)
	}
	return l, nil
}

// Close checkpoints and closes the store.
func (l *Ledger) Close() error {
	close(l.closing)
	l.sweeper.Wait()
	defer l.drops.Close()
	return l.store.Close()
}

func (l *Ledger) isClosing() bool {
	select {
	case <-l.closing:
		return true
	default:
		return false
	}
}

// UseNewFormat must succeed before the node stores anything that release 0.1 cannot read.
// It raises the directory to data format 2, which that release refuses.
func (l *Ledger) UseNewFormat() error {
	if l.upgraded.Load() {
		return nil
	}
	l.upgrading.Lock()
	defer l.upgrading.Unlock()
	if raise := l.options.BeforeNewFormat; raise != nil && !l.upgraded.Load() {
		if err := raise(); err != nil {
			return err
		}
	}
	l.upgraded.Store(true)
	return nil
}

// AllowsNewFormat implements msgstore.FormatGate.
func (l *Ledger) AllowsNewFormat() bool {
	barred := l.options.KeepFormat && !l.upgraded.Load()
	return !barred && l.UseNewFormat() == nil
}

// Store returns the log, for its statistics, its failure and reading.
func (l *Ledger) Store() *msgstore.Store { return l.store }

// Drops returns the account of the messages that the node gives up.
func (l *Ledger) Drops() *drops.Recorder { return l.drops }

func (l *Ledger) fail(err error) {
	if !errors.Is(err, msgstore.ErrClosed) {
		l.store.Fail(fmt.Errorf("reading a queue index: %w", err))
	}
}

// Queue claims the queue with an id, creating it if it has no stored state.
// Nothing of a queue that is not durable survives a restart.
func (l *Ledger) Queue(id uint64, durable bool) *Queue {
	w := l.store.Lock()
	defer w.Unlock()
	q := l.queue(id)
	q.Lock()
	defer q.Unlock()
	if q.durable != durable {
		q.noteLanesChanged()
	}
	q.claimed = true
	q.durable = durable
	return q
}

func (l *Ledger) queue(id uint64) *Queue {
	q := l.queues[id]
	if q == nil {
		q = &Queue{ledger: l, id: id, durable: true}
		l.queues[id] = q
	}
	return q
}

// findLane returns a lane, if it has ever held a message. It needs the Writer.
func (l *Ledger) findLane(owner records.Owner) *lane {
	if q := l.queues[owner.Queue()]; q != nil {
		return q.lane(owner.Priority())
	}
	return nil
}

// Queues returns all queues by id, deleted ones that still hold records included.
func (l *Ledger) Queues() []*Queue {
	w := l.store.Lock()
	defer w.Unlock()
	var queues []*Queue
	for _, id := range slices.Sorted(maps.Keys(l.queues)) {
		queues = append(queues, l.queues[id])
	}
	return queues
}

// Stats counts the faults met since opening.
type Stats struct {
	// LostMessages were damaged, and counted once for each of their queues.
	LostMessages int64
	// RebuiltIndexes counts the times that index blocks were rebuilt from the log.
	RebuiltIndexes int64
}

// Stats returns the counters.
func (l *Ledger) Stats() Stats {
	return Stats{LostMessages: l.lost.Load(), RebuiltIndexes: l.rebuilt.Load()}
}

// OldestSegment returns the first segment in which a queue has a message, or zero.
func (l *Ledger) OldestSegment(id uint64) (oldest uint64) {
	w := l.store.Lock()
	q := l.queues[id]
	w.Unlock()
	if q == nil {
		return 0
	}
	q.Lock()
	defer q.Unlock()
	for _, lane := range slices.Clone(q.lanes) {
		_ = q.eachOf(lane, 0, func(first *qindex.Item, _ bool) bool { // delivery reports an index that cannot be read
			if segment := msgstore.Address(first.Addr).Segment(); oldest == 0 || segment < oldest {
				oldest = segment
			}
			return false
		})
	}
	return oldest
}
