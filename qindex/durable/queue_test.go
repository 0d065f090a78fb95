package durable

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/datadir"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const smallSegment = 16 << 10

func openOn(t testing.TB, files disk.FS) *Queue {
	t.Helper()
	q, err := open("/q", msgstore.Options{FS: files, SegmentSize: smallSegment, KeepFree: 2 * smallSegment})
	check(t, err)
	t.Cleanup(func() { _ = q.Close() }) // some tests break the disk
	return q
}

// bodyOf returns a body that starts with n, and depends on nothing else.
func bodyOf(n uint64) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, n), int(1+n%9))
}

func bodiesOf(from, to uint64) (bodies [][]byte) {
	for n := from; n < to; n++ {
		bodies = append(bodies, bodyOf(n))
	}
	return bodies
}

// numberOf fails unless m is as bodyOf made it.
func numberOf(t testing.TB, m Message) uint64 {
	t.Helper()
	if len(m.Body) < 8 || !bytes.Equal(m.Body, bodyOf(binary.LittleEndian.Uint64(m.Body))) {
		t.Fatalf("message %d is altered: %x", m.ID, m.Body)
	}
	return binary.LittleEndian.Uint64(m.Body)
}

func wantNext(t testing.TB, q *Queue, want uint64, redelivered bool) Message {
	t.Helper()
	if q.Len() == 0 {
		t.Fatalf("the queue is empty, and should have message %d", want)
	}
	m, err := q.Receive(t.Context())
	check(t, err)
	if got := numberOf(t, m); got != want || m.Redelivered != redelivered {
		t.Fatalf("got message %d (redelivered: %t), want %d (%t)", got, m.Redelivered, want, redelivered)
	}
	return m
}

// collect has GC act on all that was acknowledged.
func collect(t testing.TB, q *Queue) {
	t.Helper()
	check(t, q.store.Checkpoint())
	check(t, q.store.Collect())
}

func TestUnacknowledgedMessagesComeAgainInTheirPlaces(t *testing.T) {
	d := fakedisk.New(1)
	q := openOn(t, d)
	check(t, q.Append(bodiesOf(0, 5)...))
	a, b, c := wantNext(t, q, 0, false), wantNext(t, q, 1, false), wantNext(t, q, 2, false)
	check(t, q.Requeue(c.ID, a.ID))
	check(t, q.Ack(b.ID, b.ID))
	a = wantNext(t, q, 0, true)
	for _, id := range []uint64{b.ID, c.ID, 4, 99} {
		if q.Ack(a.ID, id) == nil || q.Requeue(a.ID, id) == nil {
			t.Fatalf("message %d counts as received", id)
		}
	}
	if q.Len() != 3 {
		t.Fatalf("%d messages wait", q.Len())
	}
	check(t, q.Append(nil))
	check(t, q.Close())

	q = openOn(t, d)
	wantNext(t, q, 0, true)
	wantNext(t, q, 2, true)
	wantNext(t, q, 3, false)
	wantNext(t, q, 4, false)
	if m, err := q.Receive(t.Context()); err != nil || len(m.Body) != 0 {
		t.Fatalf("the empty message came as %v, %v", m, err)
	}
}

func TestReceiveWaitsForAMessageItsContextOrClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := openOn(t, fakedisk.New(1))
		ctx, cancel := context.WithCancel(t.Context())
		outcomes := make(chan error)
		wait := func(ctx context.Context, receivers int) {
			for range receivers {
				go func() {
					_, err := q.Receive(ctx)
					outcomes <- err
				}()
			}
			synctest.Wait()
		}
		want := func(want error) {
			t.Helper()
			if err := <-outcomes; !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
		wait(ctx, 4)
		check(t, q.Append(bodiesOf(0, 2)...))
		want(nil)
		want(nil)
		check(t, q.Requeue(1))
		want(nil)
		cancel()
		want(context.Canceled)
		wait(t.Context(), 2)
		check(t, q.Close())
		want(ErrClosed)
		want(ErrClosed)
		for _, err := range []error{q.Append(nil), q.Ack(0), q.Requeue(0)} {
			if !errors.Is(err, ErrClosed) {
				t.Errorf("a closed queue answers %v", err)
			}
		}
	})
}

func TestConcurrentCallersGetEachMessageOnceAndShareSyncs(t *testing.T) {
	const writers, each = 8, 100
	d := fakedisk.New(1)
	q := openOn(t, d)
	// The first sync lasts until every writer has written, so the second serves all the rest.
	var syncs atomic.Int64
	d.SetHook(func(op fakedisk.Op) error {
		if op.Kind == fakedisk.Sync && strings.HasSuffix(op.Path, ".seg") && syncs.Add(1) == 1 {
			for q.Len() < writers {
				runtime.Gosched()
			}
		}
		return nil
	})
	var all sync.WaitGroup
	appendAll := func(from, to uint64) {
		for w := range uint64(writers) {
			all.Go(func() {
				for n := from; n < to; n++ {
					if err := q.Append(bodyOf(w*each + n)); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	appendAll(0, 1)
	all.Wait()
	if syncs.Load() > writers/2 {
		t.Errorf("%d writers took %d syncs", writers, syncs.Load())
	}
	appendAll(1, each)
	var received [writers * each]atomic.Int64
	for range writers {
		all.Go(func() {
			for range each {
				m, err := q.Receive(t.Context())
				if err == nil {
					received[binary.LittleEndian.Uint64(m.Body)].Add(1)
					err = q.Ack(m.ID)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	for n := range received {
		if got := received[n].Load(); got != 1 {
			t.Fatalf("message %d came %d times", n, got)
		}
	}
}

func TestOpenRefusesADirectoryThatIsInUseOrAnothers(t *testing.T) {
	dir := t.TempDir()
	q, err := Open(dir)
	check(t, err)
	if _, err := Open(dir); !errors.Is(err, ErrLocked) {
		t.Errorf("a second Open gave %v", err)
	}
	check(t, q.Close())
	check(t, os.WriteFile(filepath.Join(dir, markerName), []byte("siltmq durable queue 2\n"), 0o600))

	node := datadir.Dir(t.TempDir())
	lock, err := node.Claim(disk.OS)
	check(t, errors.Join(err, lock.Close()))
	messages, err := ledger.Open(node.Messages(), ledger.Options{Store: msgstore.Options{SegmentSize: smallSegment}})
	check(t, errors.Join(err, messages.Close()))
	for dir, cause := range map[string]string{dir: "later release", string(node): "may be a broker's", node.Messages(): "may be a broker's"} {
		before, _ := os.ReadDir(dir)
		_, err := Open(dir)
		if after, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), cause) || len(after) != len(before) {
			t.Errorf("in %s, Open gave %v and left %v", dir, err, after)
		}
	}
}

// wantShrunk allows a closed queue of one message its segment, the last one and the reserve.
// It leaves out the checkpoints, which may keep a fixed room to grow in.
func wantShrunk(t *testing.T, d *fakedisk.Disk) {
	t.Helper()
	segments, err := d.List("/q/log/segments")
	check(t, err)
	indexes, err := d.List("/q/index")
	check(t, err)
	var size int64
	for _, e := range segments {
		size += e.Size
	}
	if size > 4*smallSegment || len(indexes) > 0 {
		t.Errorf("one message takes %v and %v", segments, indexes)
	}
}

func TestAFullDiskRefusesAppendsUntilTheQueueIsDrained(t *testing.T) {
	d := fakedisk.New(1)
	d.SetCapacity(400 << 10)
	q := openOn(t, d)
	var count uint64
	var err error
	for ; err == nil; count += 50 {
		err = q.Append(bodiesOf(count, count+50)...)
	}
	count -= 50
	if !errors.Is(err, syscall.ENOSPC) || q.Len() != int(count) || count < 1000 {
		t.Fatalf("after %d messages, of which %d wait: %v", count, q.Len(), err)
	}
	for n := range count {
		check(t, q.Ack(wantNext(t, q, n, false).ID))
	}
	for range 3 {
		collect(t, q)
	}
	check(t, q.Append(bodyOf(count)))
	check(t, q.Close())
	wantShrunk(t, d)
	wantNext(t, openOn(t, d), count, false)
}

func TestOneOldMessageDoesNotKeepTheSpaceOfOthers(t *testing.T) {
	const count = 45_000 // an index file holds 43,520, and goes only as a whole
	d := fakedisk.New(1)
	q := openOn(t, d)
	for n := uint64(0); n < count; n += 100 {
		check(t, q.Append(bodiesOf(n, n+100)...))
	}
	collect(t, q)
	if unsaved := q.index.unsaved.Load(); unsaved > count/10 {
		t.Errorf("%d entries are still in memory", unsaved)
	}
	wantNext(t, q, 0, false)
	var ids []uint64
	for n := uint64(1); n < count; n++ {
		m, err := q.Receive(t.Context())
		check(t, err)
		if ids = append(ids, m.ID); n%100 == 99 {
			check(t, q.Ack(ids...))
			ids = nil
		}
	}
	collect(t, q)
	check(t, q.Close())
	wantShrunk(t, d)
	wantNext(t, openOn(t, d), 0, true)
}
