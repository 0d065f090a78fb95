package repair

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

const repairDir = "/data/messages"

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openSmall(files disk.FS) (*ledger.Ledger, error) {
	return ledger.Open(repairDir, ledger.Options{Store: msgstore.Options{FS: files, Manual: true, SegmentSize: 8 << 10}})
}

// publishRange syncs the messages numbered from up to to into queue 1.
func publishRange(t *testing.T, l *ledger.Ledger, from, to uint64, persistent bool) {
	targets := []ledger.Target{{Queue: l.Queue(1, true)}}
	for n := from; n < to; n++ {
		m := &envelope.Envelope{Body: bytes.Repeat(binary.LittleEndian.AppendUint64(nil, n), 25)}
		tx := l.Begin()
		succeed(t, tx.Reserve(ledger.MessageSize(m, 1)))
		tx.Publish(m, persistent, targets)
		_, err := tx.Commit()
		succeed(t, errors.Join(err, l.Store().Sync()))
	}
}

func numbersQueued(t *testing.T, l *ledger.Ledger) (numbers []uint64) {
	q := l.Queue(1, true)
	succeed(t, l.Store().View(func(r *msgstore.Reader) error {
		q.Lock()
		defer q.Unlock()
		return q.Each(ledger.FirstKey, func(item *ledger.Item, _ bool) bool {
			var m envelope.Envelope
			succeed(t, q.Read(r, item, &m))
			numbers = append(numbers, binary.LittleEndian.Uint64(m.Body))
			return true
		})
	}))
	return numbers
}

func repairOn(files disk.FS) (*Plan, error) {
	now := time.Unix(0, 0)
	if Interrupted(repairDir, files) {
		_, err := Finish(repairDir, files, now)
		return nil, err
	}
	r, err := NewPlan(repairDir, Options{
		FS: files, Defined: func(uint64) bool { return true }, Progress: func(string, int64) func(int64) { return func(int64) {} },
	})
	if err == nil {
		_, err = r.Run(now)
	}
	return r, err
}

func TestRepairCrashNeverStartsEmpty(t *testing.T) {
	const count = 40
	for name, lost := range map[string][]string{"checkpoints lost": {"/checkpoint.0", "/checkpoint.1"}, "one copy lost": {"/checkpoint.1"}} {
		t.Run(name, func(t *testing.T) {
			d := fakedisk.New(1)
			l, err := openSmall(d)
			succeed(t, err)
			publishRange(t, l, 0, count, true)
			want := numbersQueued(t, l)
			succeed(t, l.Close())
			for _, file := range lost {
				succeed(t, d.Remove(repairDir+file))
			}
			succeed(t, d.SyncDir(repairDir))

			var images []*fakedisk.Disk
			d.SetHook(func(fakedisk.Op) error {
				images = append(images, d.Kill(), d.PowerLoss())
				return nil
			})
			_, err = repairOn(d)
			succeed(t, err)
			d.SetHook(nil)
			refused := 0
			for i, image := range append(images, d.PowerLoss()) {
				l, err := openSmall(image)
				if errors.Is(err, msgstore.ErrDamaged) {
					refused++
					_, err = repairOn(image)
					succeed(t, err)
					l, err = openSmall(image)
				}
				succeed(t, err)
				if got := numbersQueued(t, l); len(got) != count || !slices.Equal(got, want) {
					t.Fatalf("crash %d leaves %v", i, got)
				}
				succeed(t, l.Close())
				if Interrupted(repairDir, image) {
					t.Fatalf("after crash %d, a repair would go on over what a broker has written since", i)
				}
			}
			if refused == 0 {
				t.Error("no crash hit the swap")
			}
		})
	}
}

// badSector is a disk that cannot read the third sector of segment 2.
type badSector struct{ disk.FS }

type fileWithBadSector struct{ disk.File }

func (b badSector) Open(path string) (disk.File, error) {
	f, err := b.FS.Open(path)
	if err == nil && strings.HasSuffix(path, "02.seg") {
		f = fileWithBadSector{f}
	}
	return f, err
}

func (f fileWithBadSector) ReadAt(b []byte, at int64) (int, error) {
	if at < 1536 && at+int64(len(b)) > 1024 {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(b, at)
}

func TestRepairReadsAroundAnUnreadableSector(t *testing.T) {
	d := fakedisk.New(1)
	l, err := openSmall(d)
	succeed(t, err)
	publishRange(t, l, 0, 100, true)
	d = d.Kill()
	r, err := repairOn(badSector{d})
	succeed(t, err)
	l, err = openSmall(d)
	succeed(t, err)
	got, outlook := numbersQueued(t, l), r.Queues[1]
	if lost := 100 - len(got); lost < 1 || lost > 3 || !slices.IsSorted(got) || outlook.Lost != int64(lost) || outlook.Kept != int64(len(got)) {
		t.Errorf("planned %+v, and kept %v", outlook, got)
	}
}

func TestRepairDoesNotApplyASettlementToAReusedNumber(t *testing.T) {
	d := fakedisk.New(1)
	l, err := openSmall(d)
	succeed(t, err)
	publishRange(t, l, 0, 1, false)
	var item ledger.Item
	q := l.Queue(1, true)
	priority, _, _ := q.Head()
	q.Take(priority, &item)
	tx := l.Begin()
	tx.Settle(q, []ledger.Key{item.Key()})
	_, err = tx.Commit()
	succeed(t, err)

	d = d.Kill()
	l, err = openSmall(d)
	succeed(t, err)
	publishRange(t, l, 1, 2, true)
	d = d.Kill()
	_, err = repairOn(d)
	succeed(t, err)
	l, err = openSmall(d)
	succeed(t, err)
	if got := numbersQueued(t, l); !slices.Equal(got, []uint64{1}) {
		t.Errorf("kept %v", got)
	}
}

func TestSalvageFindsNoFaultAfterPowerLoss(t *testing.T) {
	d := fakedisk.New(2)
	l, err := openSmall(d)
	succeed(t, err)
	var images []*fakedisk.Disk
	d.SetHook(func(fakedisk.Op) error {
		images = append(images, d.Kill(), d.PowerLoss(), d.PowerLoss())
		return nil
	})
	for round := range uint64(4) {
		publishRange(t, l, 20*round, 20*round+20, true)
		succeed(t, errors.Join(l.Store().Checkpoint(), l.Store().Collect()))
	}
	for i, image := range images {
		salvage, err := msgstore.OpenSalvage(repairDir, msgstore.Options{FS: image})
		succeed(t, err)
		found := 0
		succeed(t, salvage.Walk(0, msgstore.SalvageVisitor{
			Record: func(string, *msgstore.Record) error { found++; return nil }, Progress: func(int64) {},
			Fault: func(f msgstore.Fault) {
				// Power loss writes sectors in any order, which in a checkpoint is just like damage.
				if killed := i%3 == 0; killed || !strings.Contains(f.Path, "checkpoint.") {
					t.Fatalf("crash %d: %+v", i, f)
				}
			},
		}))
		l, err := openSmall(image)
		succeed(t, err)
		if recovered := len(numbersQueued(t, l)); found != recovered {
			t.Fatalf("crash %d: found %d messages, and recovery %d", i, found, recovered)
		}
	}
}
