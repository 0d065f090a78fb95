package ledger

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/msgstore"
)

// backUp copies the ledger to a new disk, and calls before ahead of each file.
func (n *node) backUp(before func(file int)) (*fakedisk.Disk, error) {
	d, count := fakedisk.New(2), 0
	return d, n.Backup(func([]msgstore.BackupFile) error { return nil }, func(f msgstore.BackupFile, from io.ReaderAt) error {
		before(count)
		count++
		data, to := make([]byte, f.Size), path.Join(dataDir, f.Name)
		if _, err := io.ReadFull(io.NewSectionReader(from, 0, f.Size), data); err != nil {
			return err
		}
		return errors.Join(d.MkdirAll(path.Dir(to)), disk.WriteFile(d, to, data))
	})
}

func TestABackupOutlastsGCAtEveryFile(t *testing.T) {
	for _, drained := range [][]uint64{{1}, {1, 2}} {
		for at, reached := 0, true; reached; at++ {
			n := startNode(t, fakedisk.New(1))
			var bulk, stragglers []uint64
			for id := range uint64(400) {
				if id%10 == 0 {
					ok(t, n.publish(2, id, 60))
					stragglers = append(stragglers, id)
				} else {
					ok(t, n.publish(1, id, 60))
					bulk = append(bulk, id)
				}
			}
			reached = false
			d, err := n.backUp(func(file int) {
				if file == at {
					reached = true
					for _, queue := range drained {
						n.consume(queue)
					}
					ok(t, n.publish(2, 999, 60))
					n.reclaim()
					n.reclaim()
				}
			})
			ok(t, err)
			restored := startNode(t, d)
			recount(restored.Ledger)
			if !slices.Equal(restored.consume(1), bulk) || !slices.Equal(restored.consume(2), stragglers) || restored.Stats() != (Stats{}) {
				t.Fatalf("with GC before file %d, the backup is not the ledger of its start: %+v\n%s", at, restored.Stats(), &restored.logged)
			}
			ok(t, errors.Join(restored.Close(), n.Close()))
		}
	}
}

func TestABackupThatFailsLetsGCGoOn(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	defer n.Close()
	n.fill(1, 400, 60)
	gone := errors.New("the client has gone")
	err := n.Backup(func([]msgstore.BackupFile) error {
		if _, err := n.backUp(func(int) {}); !errors.Is(err, msgstore.ErrBackupRunning) {
			t.Errorf("a second backup: %v", err)
		}
		return gone
	}, nil)
	if !errors.Is(err, gone) {
		t.Fatal(err)
	}
	n.consume(1)
	n.reclaim()
	if left := append(files(t, n.disk, "/segments", ".seg"), files(t, n.disk, "/index", ".idx")...); len(left) > 2 {
		t.Fatalf("GC left %v", left)
	}
}

func TestABackupFailsIfAReplicaIsDroppedMeanwhile(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	defer n.Close()
	n.fill(1, 10, 60)
	if _, err := n.backUp(func(int) { ok(t, n.Reset(n.Queue(1, true), 0)) }); err == nil || !strings.Contains(err.Error(), "try again") {
		t.Fatal(err)
	}
}
