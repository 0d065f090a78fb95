package durable

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/seeds"
)

// history is what a workload had done at some moment. Its messages are numbered from zero.
type history struct {
	// ends has the end of each batch that was begun, and confirmed that of the last for which Append returned.
	ends      []uint64
	confirmed uint64
	// received counts the messages that were taken. Acknowledging had begun for those in
	// acking, and had ended for those in acked.
	received      uint64
	acking, acked []uint64
}

type crash struct {
	image *fakedisk.Disk
	// killed says that only the process ended.
	killed bool

	at history
}

// workload runs seeded operations, and notes crashes at seeded points in their I/O.
type workload struct {
	mu      sync.Mutex
	now     history
	crashes []crash
}

func (w *workload) note(change func(*history)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.now)
}

func (w *workload) crashAtRandom(d *fakedisk.Disk, rng *rand.Rand) {
	d.SetHook(func(fakedisk.Op) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch rng.IntN(60) {
		case 0:
			w.crashes = append(w.crashes, crash{image: d.Kill(), killed: true, at: w.now})
		case 1, 2:
			w.crashes = append(w.crashes, crash{image: d.PowerLoss(), at: w.now})
		}
		return nil
	})
}

func (w *workload) run(t *testing.T, d *fakedisk.Disk, rng *rand.Rand) {
	q := openOn(t, d)
	var next uint64
	var held []uint64
	for range 60 {
		switch draw := rng.IntN(20); {
		case draw < 8:
			from := next
			next += 1 + rng.Uint64N(150)
			w.note(func(h *history) { h.ends = append(h.ends, next) })
			check(t, q.Append(bodiesOf(from, next)...))
			w.note(func(h *history) { h.confirmed = next })
		case draw < 16:
			for range min(q.Len(), rng.IntN(120)) {
				m, err := q.Receive(t.Context())
				check(t, err)
				w.note(func(h *history) { h.received = max(h.received, numberOf(t, m)+1) })
				held = append(held, m.ID)
			}
			rng.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
			done := held[min(len(held), 3):]
			w.note(func(h *history) { h.acking = append(h.acking, done...) })
			check(t, q.Ack(done...))
			w.note(func(h *history) { h.acked = h.acking })
			held = held[:len(held)-len(done)]
		case draw < 19:
			collect(t, q)
		default:
			check(t, q.Close())
			q = openOn(t, d)
			held = nil
		}
	}
	check(t, q.Close())
}

func setOf(numbers []uint64) map[uint64]bool {
	set := make(map[uint64]bool, len(numbers))
	for _, n := range numbers {
		set[n] = true
	}
	return set
}

func (c *crash) check(t *testing.T) {
	q := openOn(t, c.image)
	acking, acked := setOf(c.at.acking), setOf(c.at.acked)
	var found []uint64
	for q.Len() > 0 {
		m, err := q.Receive(t.Context())
		check(t, err)
		n := numberOf(t, m)
		if n < c.at.received && !m.Redelivered || c.killed && acked[n] {
			t.Fatalf("message %d came again (flagged: %t, acknowledged: %t)", n, m.Redelivered, acked[n])
		}
		if len(found) > 0 && n <= found[len(found)-1] {
			t.Fatalf("message %d came after %d", n, found[len(found)-1])
		}
		found = append(found, n)
	}
	end := c.at.confirmed
	if len(found) > 0 && found[len(found)-1] >= end {
		end = found[len(found)-1] + 1
		if !slices.Contains(c.at.ends, end) {
			t.Fatalf("a batch ends at %d, and should at one of %v", end, c.at.ends)
		}
	}
	present := setOf(found)
	for n := range end {
		if !present[n] && !acking[n] {
			t.Fatalf("message %d of %d is lost", n, end)
		}
	}
	check(t, q.Append(bodyOf(0)))
	check(t, q.Close())
}

func TestACrashLosesNothingThatWasAppended(t *testing.T) {
	for _, seed := range seeds.Chosen(t, "DURABLE_SEEDS", seeds.Range(1, 3)) {
		d, w := fakedisk.New(seed), new(workload)
		w.crashAtRandom(d, rand.New(rand.NewPCG(seed, 1)))
		w.run(t, d, rand.New(rand.NewPCG(seed, 2)))
		t.Logf("seed %d has %d crashes", seed, len(w.crashes))
		if len(w.crashes) == 0 {
			t.Fatal("nothing was tested")
		}
		for i := range w.crashes {
			w.crashes[i].check(t)
		}
	}
}

func TestAFailedSyncEndsTheQueue(t *testing.T) {
	d := fakedisk.New(1)
	q := openOn(t, d)
	check(t, q.Append(bodyOf(0)))
	d.SetHook(func(op fakedisk.Op) error {
		if op.Kind == fakedisk.Sync {
			return syscall.EIO
		}
		return nil
	})
	first := q.Append(bodyOf(1))
	d.SetHook(nil)
	_, receiving := q.Receive(t.Context())
	for _, err := range []error{first, q.Append(bodyOf(2)), receiving, q.Close()} {
		if !errors.Is(err, syscall.EIO) {
			t.Errorf("got %v, want the sync's error", err)
		}
	}
	wantNext(t, openOn(t, d.PowerLoss()), 0, true)
}

// spoil flips a bit in each byte of a range that starts at offset from message n's body.
func spoil(t *testing.T, d *fakedisk.Disk, n uint64, offset, length int) {
	t.Helper()
	entries, err := d.List("/q/log/segments")
	check(t, err)
	for _, e := range entries {
		name := path.Join("/q/log/segments", e.Name)
		content, err := disk.ReadFile(d, name)
		check(t, err)
		if at := bytes.Index(content, bodyOf(n)); at >= 0 && path.Ext(name) == ".seg" {
			for i := range length {
				check(t, d.FlipBit(name, int64(at+offset+i), 2))
			}
			return
		}
	}
	t.Fatalf("message %d is in no segment", n)
}

func TestDamageCostsOnlyWhatItHitsAndIsReported(t *testing.T) {
	const count, victim = 1000, 404
	loseIndex := func(t *testing.T, d *fakedisk.Disk) { check(t, d.Remove("/q/index/1-0.idx")) }
	for name, c := range map[string]struct {
		crashed bool
		damage  func(*testing.T, *fakedisk.Disk)
		lost    int
	}{
		"a body":           {damage: func(t *testing.T, d *fakedisk.Disk) { spoil(t, d, victim, 9, 1) }, lost: 1},
		"a body to replay": {damage: func(t *testing.T, d *fakedisk.Disk) { spoil(t, d, victim, 9, 1) }, lost: 1, crashed: true},
		"an index block":   {damage: func(t *testing.T, d *fakedisk.Disk) { check(t, d.FlipBit("/q/index/1-0.idx", 5000, 1)) }},
		"an index file":    {damage: loseIndex},
		"an index file and a header": {lost: 1, damage: func(t *testing.T, d *fakedisk.Disk) {
			loseIndex(t, d)
			spoil(t, d, victim, -16, 20)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := fakedisk.New(1)
			q := openOn(t, d)
			for n := uint64(0); n < count; n += 100 {
				check(t, q.Append(bodiesOf(n, n+100)...))
			}
			if !c.crashed {
				check(t, q.Close())
			}
			d = d.Kill()
			c.damage(t, d)
			check(t, openOn(t, d).Close()) // a restart does not swallow the report
			q = openOn(t, d)
			var found []uint64
			reports := 0
			for q.Len() > 0 {
				m, err := q.Receive(t.Context())
				if errors.Is(err, ErrLost) {
					reports++
					continue
				}
				check(t, err)
				found = append(found, numberOf(t, m))
				check(t, q.Ack(m.ID))
			}
			if reports != c.lost || len(found) != count-c.lost || !slices.IsSorted(found) || slices.Contains(found, victim) != (c.lost == 0) {
				t.Fatalf("%d messages came, with %d reports of loss", len(found), reports)
			}
			collect(t, q)
			check(t, q.Close())
			if q = openOn(t, d); q.Len() != 0 {
				t.Fatalf("%d messages came back", q.Len())
			}
		})
	}
}
