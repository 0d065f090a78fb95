package scrub

import (
	"bytes"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// The tests run on a fake clock, where a sleep costs nothing and ends at an exact moment.

const (
	segmentSize = 64 << 10
	bodySize    = 1000
)

type rig struct {
	*testing.T
	disk   *fakedisk.Disk
	ledger *ledger.Ledger
	queue  *ledger.Queue
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// withMessages runs a test on a ledger whose one queue has so many messages, at two priorities.
func withMessages(t *testing.T, count int, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, disk: fakedisk.New(1)}
		var err error
		r.ledger, err = ledger.Open("/m", ledger.Options{Store: msgstore.Options{FS: r.disk, Manual: true, SegmentSize: segmentSize}})
		r.check(err)
		defer r.ledger.Close()
		r.queue = r.ledger.Queue(1, true)
		m := &envelope.Envelope{Properties: []byte{0, 0}, Body: bytes.Repeat([]byte{'x'}, bodySize)}
		for i := range count {
			tx := r.ledger.Begin()
			r.check(tx.Reserve(ledger.MessageSize(m, 1)))
			tx.Publish(m, true, []ledger.Target{{Queue: r.queue, Priority: uint8(i % 2)}})
			_, err := tx.Commit()
			r.check(err)
		}
		r.check(r.ledger.Store().Checkpoint())
		test(r)
	})
}

func (r *rig) start(interval time.Duration, rate int64) *Scrubber {
	return Start(r.ledger, Options{
		Interval: interval, Rate: rate, FS: r.disk, Path: "/m/scrub.json",
		Name: func(queue uint64) string { return fmt.Sprint(queue) }, Logger: slog.New(slog.DiscardHandler),
	})
}

func (r *rig) items() (items []ledger.Item) {
	r.queue.Lock()
	defer r.queue.Unlock()
	r.check(r.queue.Each(ledger.FirstKey, func(item *ledger.Item, _ bool) bool {
		items = append(items, *item)
		return true
	}))
	return items
}

func (r *rig) rot(item ledger.Item) {
	at := msgstore.Address(item.Addr)
	r.check(r.disk.FlipBit(fmt.Sprintf("/m/segments/%012d.seg", at.Segment()), at.Offset()+bodySize/2, 0))
}

func (r *rig) settle(item ledger.Item, left leaving.Note) {
	r.queue.Lock()
	for _, done := r.queue.TakeAt(item.Key()); !done; _, done = r.queue.TakeAt(item.Key()) {
		r.queue.PageIn(true)
	}
	r.queue.Unlock()
	tx := r.ledger.Begin()
	tx.SettleNoting(r.queue, []ledger.Key{item.Key()}, left)
	_, err := tx.Commit()
	r.check(err)
}

func TestRotInKeptMessagesIsAFinding(t *testing.T) {
	withMessages(t, 10, func(r *rig) {
		items := r.items()
		for _, item := range items[:4] {
			r.settle(item, leaving.Note{At: time.Now().UnixMilli()})
		}
		r.settle(items[4], leaving.Note{})
		for _, i := range []int{1, 2, 4} {
			r.rot(items[i])
		}
		s := r.start(time.Hour, DefaultRate)
		defer s.Close()
		time.Sleep(30 * time.Minute)
		if status := s.Status(); status.Last.Damaged != 2 || status.Damaged() != 2 {
			t.Errorf("found %+v in %+v", status.Findings, status.Last)
		}
	})
}

func TestPassKeepsItsRateAndGoesOnAfterARestart(t *testing.T) {
	const count, rate = 1000, 4 << 10
	const total = count * bodySize
	withMessages(t, count, func(r *rig) {
		s := r.start(DefaultInterval, rate)
		time.Sleep(warmUp + 3*time.Minute)
		if read := s.Status().ReadBytes; read < 180*rate-segmentSize || read > 180*rate+segmentSize {
			t.Errorf("it read %d bytes in three minutes", read)
		}
		crashed := r.start(DefaultInterval, rate) // it finds what was saved along the way
		crashed.Close()
		if current := crashed.Status().Current; current == nil || current.Bytes < 100*rate {
			t.Errorf("a crash would leave %+v", current)
		}
		s.Close()

		s = r.start(DefaultInterval, rate)
		time.Sleep(time.Hour)
		if status := s.Status(); status.Last == nil || status.Last.Bytes < total || status.ReadBytes > total/2 {
			t.Errorf("after a restart it read %d bytes, and the pass is %+v", status.ReadBytes, status.Last)
		}
		s.Close()

		s = r.start(DefaultInterval, rate)
		defer s.Close()
		time.Sleep(DefaultInterval - 2*time.Hour)
		if read := s.Status().ReadBytes; read > 0 {
			t.Errorf("a restart cut the rest short, and %d bytes were read", read)
		}
		time.Sleep(3 * time.Hour)
		if last := s.Status().Last; last.Number != 2 {
			t.Errorf("the last pass is %+v", last)
		}
	})
}

func TestSmallSoundStoreIsNotWrittenTo(t *testing.T) {
	withMessages(t, 100, func(r *rig) {
		var writes atomic.Int64
		r.disk.SetHook(func(fakedisk.Op) error {
			writes.Add(1)
			return nil
		})
		s := r.start(DefaultInterval, DefaultRate)
		time.Sleep(3 * DefaultInterval)
		s.Close()
		if last := s.Status().Last; last.Number != 3 || last.Files != 2 || writes.Load() > 0 {
			t.Errorf("%d writes, and the last pass is %+v", writes.Load(), last)
		}
	})
}

func TestFindingLastsUntilItsMessagesLeave(t *testing.T) {
	withMessages(t, 3000, func(r *rig) {
		items := r.items()
		hit := []ledger.Item{items[3], items[1400], items[2999]}
		for _, item := range hit {
			r.rot(item)
		}
		s := r.start(0, DefaultRate)
		defer s.Close()
		time.Sleep(2 * DefaultInterval)
		if status := s.Status(); status.ReadBytes > 0 {
			t.Fatalf("it is off, and yet: %+v", status)
		}
		for _, fresh := range []int64{3, 0} {
			number := s.Request(0)
			time.Sleep(time.Hour)
			if status := s.Status(); status.Damaged() != 3 || status.Last.Number != number || status.Last.Damaged != fresh {
				t.Fatalf("found %+v in %+v", status.Findings, status.Last)
			}
		}
		if left, lost := len(r.items()), r.ledger.Stats().LostMessages; left != len(items) || lost > 0 {
			t.Fatalf("%d messages are left, and %d lost", left, lost)
		}
		for i, item := range hit {
			r.settle(item, leaving.Note{})
			time.Sleep(2 * recheckEvery)
			if status := s.Status(); status.Damaged() != int64(2-i) {
				t.Fatalf("after %d have left: %+v", i+1, status.Findings)
			}
		}
	})
}

func TestPassHasADamagedIndexRebuilt(t *testing.T) {
	withMessages(t, 3000, func(r *rig) {
		files, err := r.disk.List("/m/index")
		r.check(err)
		if len(files) == 0 {
			t.Fatalf("the index files are %v", files)
		}
		r.check(r.disk.FlipBit("/m/index/"+files[0].Name, files[0].Size/2, 0))
		s := r.start(time.Hour, DefaultRate)
		defer s.Close()
		time.Sleep(30 * time.Minute)
		if stats := r.ledger.Stats(); stats != (ledger.Stats{RebuiltIndexes: 1}) {
			t.Errorf("after a pass: %+v", stats)
		}
	})
}
