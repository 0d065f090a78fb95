package ledger

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/cryptotest"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

const dataDir = "/data"

// world is one seeded run of a ledger on a disk that keeps losing power. Before
// each I/O operation it recovers an image of a power loss on the side, and now
// and then it crashes for real and goes on from what is left.
type world struct {
	model
	scenario
	rng    *rand.Rand
	disk   *fakedisk.Disk
	ledger *Ledger // nil while stopped
	tally  *tally
	lastID uint64
	lastOp fakedisk.Op
	fanout fanout

	full bool
	// interfere, if set, may fail or skip an operation. Images are then taken
	// only once it has.
	interfere  fakedisk.Hook
	interfered bool
	injected   bool // an error, since the last start
	fault      error
}

type scenario struct {
	seed  uint64
	steps int
	// crashOdds is the chance of a crash at an operation, which is higher before a sync.
	crashOdds   float64
	deep, fills bool
	// bursts only publish, so that a crash finds several segments unsynced.
	bursts bool
	// wide runs have fanouts whose queues mostly keep up, which leaves dead references.
	wide bool
	// churns consume all that they publish, so that files are soon written over.
	churns bool
	// rival is another program that fills the disk for long stretches. copies has the disk copy on write.
	rival, copies bool
	// shares has classic and replicated queues come for the same payloads.
	shares bool
	// keeps has queues keep what leaves them, and rewind it or undo their purges.
	keeps bool
}

// scenarioOf mixes long runs, which give GC work, with short ones that crash
// again and again, since some faults take three crashes in a row to show.
func scenarioOf(seed uint64) scenario {
	if seed%32 == 3 {
		return scenario{seed: seed, steps: 8, churns: true}
	}
	if seed%32 == 23 {
		return sharingScenario(seed)
	}
	if seed%4 == 1 {
		return scenario{seed: seed, steps: 40, crashOdds: 0.04, bursts: true}
	}
	if seed%8 == 6 {
		return rivalScenario(seed, seed%16 == 6)
	}
	if seed%4 != 0 {
		return scenario{seed: seed, steps: 25, crashOdds: 0.08, keeps: seed%8 == 2}
	}
	return scenario{seed: seed, steps: 200, crashOdds: 0.006, deep: seed%8 == 0, fills: seed%3 == 0, wide: seed%32 == 28, keeps: seed%20 == 4 || seed%20 == 16}
}

// tally shows that the runs did what they are meant to test.
type tally struct {
	crashes, inRecovery, kills, refused, indexWrites, merged int
	due, picked, recycled, trimmed                           int
	rewound, undone, forgotten                               int
	aliases, bundled                                         int
	released, renamed                                        int
	sharedWrites, sharedRemoved, increments                  int
	deleted, truncated, compacted                            int64
	packs                                                    [3]int
}

// crash is the panic that abandons a process in the middle of an operation.
type crash struct{ left *fakedisk.Disk }

func newWorld(t *testing.T, s scenario, sum *tally) *world {
	cryptotest.SetGlobalRandom(t, s.seed) // the store's salt decides how well blocks compress
	d := fakedisk.New(s.seed)
	d.SetCopyOnWrite(s.copies)
	return &world{scenario: s, rng: rand.New(rand.NewPCG(s.seed, 1)), disk: d, tally: sum}
}

// run returns the first broken promise, if any.
func (w *world) run() violation {
	broken, _ := caught[violation](func() {
		w.disk.SetHook(w.beforeOp)
		for range w.steps {
			w.survive(w.step)
		}
		w.crashOdds, w.rival = 0, false
		w.survive(func() { w.stop(w.disk.PowerLoss()) })
		w.makeRoom()
		w.interfere = nil
		w.survive(w.drain)
	})
	return broken
}

// survive runs f on a running ledger, unless a crash cuts it short.
func (w *world) survive(f func()) {
	c, crashed := caught[crash](func() {
		for w.ledger == nil {
			w.start()
		}
		f()
		if w.ledger != nil && w.ledger.store.Err() != nil {
			require(w.injected || w.starved(w.disk, w.ledger.store.Err()), "the store failed: %v", w.ledger.store.Err())
			_ = w.ledger.Close() // it repeats the error
			w.retire()
		}
	})
	if crashed {
		w.stop(c.left)
	}
}

func (w *world) stop(left *fakedisk.Disk) {
	w.retire()
	w.disk = left
	left.SetHook(w.beforeOp)
}

func (w *world) retire() {
	if w.ledger != nil {
		requireNoDamage(w.ledger)
		stats := w.ledger.store.Stats()
		w.tally.deleted += stats.Deleted
		w.tally.truncated += stats.Truncated
		w.tally.compacted += stats.Compacted
	}
	w.ledger = nil
	w.fanout = fanout{}
}

func (w *world) start() {
	w.injected = false
	l, err := w.open(w.disk)
	if w.starved(w.disk, err) {
		w.makeRoom()
		return
	}
	if err != nil {
		require(w.injected && errors.Is(err, w.fault), "recovering: %v", err)
		return
	}
	w.adopt(w.verify(l))
	w.ledger = l
	if w.shares {
		must(l.UseNewFormat(), "raising the format")
	}
	if w.rng.IntN(3) == 0 || w.bursts {
		w.checkpoint()
		w.collect()
	}
}

// open uses other options each time.
func (w *world) open(d *fakedisk.Disk) (*Ledger, error) {
	limits := qindex.Limits{OwnFiles: 1, Inline: []int{1, 40, 8192}[w.rng.IntN(3)], SharedFileSize: 2 << 10}
	return Open(dataDir, Options{KeepFormat: w.seed%5 == 3, IndexLimits: limits, Store: msgstore.Options{
		FS: d, Manual: true, Logger: slog.New(noErrors{slog.DiscardHandler}),
		SegmentSize: msgstore.MinSegmentSize << w.rng.IntN(2),
		GCThreshold: []float64{0.3, 0.5, 0.9}[w.rng.IntN(3)],
		Compression: msgstore.Compression(max(w.rng.IntN(4)-1, 0)),
	}})
}

func (w *world) verify(l *Ledger) map[*modelCopy]bool {
	found := w.check(l)
	recount(l)
	// Dead files too must be whole, or the inspector would report damage.
	must(l.store.View(func(r *msgstore.Reader) error { return r.Scan(0, func(*msgstore.Record) bool { return true }) }), "scanning")
	l.DropUnclaimed()
	requireNoDamage(l)
	return found
}

// requireNoDamage keeps a rebuilt index from hiding a missing sync.
func requireNoDamage(l *Ledger) {
	require(l.Stats() == Stats{} && l.store.Stats().Mended == 0, "damage was found: %+v, %d mended", l.Stats(), l.store.Stats().Mended)
}

func (w *world) beforeOp(op fakedisk.Op) error {
	if op.Kind == fakedisk.Rename && strings.Contains(op.Path, "spare-") {
		w.tally.recycled++
	}
	w.tallyReserve(op)
	if !w.rival && strings.Contains(op.Path, "reserve-") {
		return nil // it holds nothing, so only the runs that draw on it need to crash there
	}
	if op.Kind == fakedisk.Write && strings.HasSuffix(op.Path, ".idx") {
		w.tally.indexWrites++
	}
	switch {
	case op.Kind == fakedisk.Write && strings.Contains(op.Path, "shared-"):
		w.tally.sharedWrites++
	case op.Kind == fakedisk.Remove && strings.Contains(op.Path, "shared-"):
		w.tally.sharedRemoved++
	case op.Kind == fakedisk.Write && strings.Contains(op.Path, "checkpoint.") && op == w.lastOp: // the whole form takes one write
		w.tally.increments++
	}
	w.lastOp = op
	if w.interfere == nil || w.interfered {
		w.losePower()
	}
	odds := w.crashOdds
	if op.Kind == fakedisk.Sync || op.Kind == fakedisk.SyncDir {
		odds *= 3
	}
	if w.rng.Float64() < odds {
		w.disk.SetHook(nil)
		if w.rng.IntN(2) == 0 {
			panic(crash{w.disk.PowerLoss()})
		}
		w.tally.kills++
		panic(crash{w.disk.Kill()})
	}
	if w.interfere == nil {
		return nil
	}
	err := w.interfere(op)
	if err != nil {
		w.interfered = true
		if !errors.Is(err, fakedisk.ErrSkipSync) {
			w.injected, w.fault = true, err
		}
	}
	return err
}

// losePower recovers what a power loss at this moment would leave.
func (w *world) losePower() {
	w.tally.crashes++
	if w.ledger == nil {
		w.tally.inRecovery++
	}
	image := w.disk.PowerLoss()
	l, err := w.open(image)
	if w.starved(image, err) {
		image.SetCapacity(1 << 40)
		l, err = w.open(image)
	}
	must(err, "recovering from a power loss")
	found := w.verify(l)
	if w.rng.IntN(16) > 0 || w.full {
		return
	}
	must(l.store.Checkpoint(), "checkpointing after a power loss")
	must(l.store.Collect(), "collecting after a power loss")
	require(len(w.verify(l)) == len(found), "GC changed the queues")
}

// succeeded allows only the errors that the run has brought about.
func (w *world) succeeded(err error) bool {
	require(err == nil || w.full && disk.IsFull(err) || w.injected && errors.Is(err, w.fault), "unexpected error: %v", err)
	return err == nil
}

// noErrors makes a violation of whatever is logged as an error.
type noErrors struct{ slog.Handler }

func (noErrors) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (noErrors) Handle(_ context.Context, r slog.Record) error {
	panic(violation("logged: " + r.Message))
}
