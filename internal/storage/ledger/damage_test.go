package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a ledger on a fake disk, with queues 1 and 2.
type node struct {
	*Ledger
	t      *testing.T
	disk   *fakedisk.Disk
	logged bytes.Buffer
	placed map[uint64]msgstore.Location // of the messages that were read
}

func openNode(t *testing.T, d *fakedisk.Disk, compression msgstore.Compression) (n *node, err error) {
	n = &node{t: t, disk: d, placed: map[uint64]msgstore.Location{}}
	n.Ledger, err = Open(dataDir, Options{
		Name: func(id uint64) string { return fmt.Sprint("orders-", id) },
		Store: msgstore.Options{
			FS: d, Manual: true, SegmentSize: msgstore.MinSegmentSize, Compression: compression,
			Logger: slog.New(slog.NewTextHandler(&n.logged, nil)),
		},
	})
	return n, err
}

func startNode(t *testing.T, d *fakedisk.Disk) *node {
	t.Helper()
	n, err := openNode(t, d, msgstore.NoCompression)
	ok(t, err)
	return n
}

// publish has a message confirmed.
func (n *node) publish(queue, id uint64, size int) error {
	m, targets := messageOf(id, size), []Target{{Queue: n.Queue(queue, true)}}
	tx := n.Begin()
	if tx.Reserve(MessageSize(m, 1)) == nil {
		tx.Publish(m, true, targets)
	}
	position, err := tx.Commit()
	if err != nil {
		return err
	}
	err = errors.New("no confirm")
	n.store.AfterSync(position, func(result error) { err = result })
	ok(n.t, n.store.Sync())
	return err
}

func (n *node) fill(queue uint64, count, size int) (ids []uint64) {
	for id := range uint64(count) {
		ok(n.t, n.publish(queue, id, size))
		ids = append(ids, id)
	}
	return ids
}

// consume takes and settles all of a queue, and returns what it could read.
func (n *node) consume(queue uint64) (ids []uint64) {
	q := n.Queue(queue, true)
	var keys []Key
	ok(n.t, n.store.View(func(r *msgstore.Reader) error {
		for priority, more := q.lockedHead(); more; priority, more = q.lockedHead() {
			var item Item
			var m envelope.Envelope
			q.Take(priority, &item)
			keys = append(keys, item.Key())
			if err := q.Read(r, &item, &m); err == nil {
				ids = append(ids, identify(&m))
				n.placed[ids[len(ids)-1]] = locate(&item.Entry)
			} else if !errors.Is(err, ErrLost) {
				return err
			}
		}
		return nil
	}))
	tx := n.Begin()
	tx.Settle(q, keys)
	_, err := tx.Commit()
	ok(n.t, err)
	return ids
}

func (n *node) reclaim() {
	ok(n.t, n.store.Checkpoint())
	ok(n.t, n.store.Collect())
}

// files returns the paths and sizes of the files in dir with a part in their name.
func files(t *testing.T, d *fakedisk.Disk, dir, part string) (found []disk.Entry) {
	entries, err := d.List(dataDir + dir)
	ok(t, err)
	for _, e := range entries {
		if strings.Contains(e.Name, part) {
			e.Name = dataDir + dir + "/" + e.Name
			found = append(found, e)
		}
	}
	return found
}

func eachStop(t *testing.T, test func(t *testing.T, stop func(*node) *fakedisk.Disk)) {
	t.Run("clean", func(t *testing.T) {
		test(t, func(n *node) *fakedisk.Disk { ok(t, n.Close()); return n.disk })
	})
	t.Run("killed", func(t *testing.T) { test(t, func(n *node) *fakedisk.Disk { return n.disk.Kill() }) })
}

// eachFlip flips a bit in one of every stride bytes of the files, each on its
// own copy of the disk, and consumes queue 1 from that.
func eachFlip(t *testing.T, d *fakedisk.Disk, targets []disk.Entry, stride int64, check func(n *node, at string, got []uint64)) {
	if len(targets) == 0 {
		t.Fatal("there is no file to damage")
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for _, file := range targets {
		for offset := int64(0); offset < file.Size; offset += 1 + rng.Int64N(2*stride-1) {
			image, bit := d.Kill(), rng.UintN(8)
			ok(t, image.FlipBit(file.Name, offset, bit))
			at := fmt.Sprintf("bit %d at %d in %s", bit, offset, file.Name)
			n, err := openNode(t, image, msgstore.NoCompression)
			if err != nil {
				t.Fatalf("%s: %v", at, err)
			}
			got := n.consume(1)
			recount(n.Ledger)
			check(n, at, got)
		}
	}
}

func TestFlippedBitInSegmentCostsOnlyItsMessage(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		writer := startNode(t, fakedisk.New(1))
		want := writer.fill(1, 40, 60)
		d := stop(writer)
		sound := startNode(t, d.Kill())
		sound.consume(1)
		losses := 0
		eachFlip(t, d, files(t, d, "/segments", ".seg"), 4, func(n *node, at string, got []uint64) {
			if slices.Equal(got, want) && n.Stats().LostMessages == 0 {
				return
			}
			losses++
			var offset, segment int64
			_, err := fmt.Sscanf(at[len("bit 0 "):], "at %d in /data/segments/%d.seg", &offset, &segment)
			ok(t, err)
			hit := slices.IndexFunc(want, func(id uint64) bool {
				loc := sound.placed[id]
				return int64(loc.Addr.Segment()) == segment && loc.Addr.Offset() <= offset && offset < loc.Addr.Offset()+int64(loc.Size)
			})
			if hit < 0 || !slices.Equal(got, slices.Concat(want[:hit], want[hit+1:])) || n.Stats().LostMessages != 1 {
				t.Fatalf("%s hit message %d, and left %v with %+v", at, hit, got, n.Stats())
			}
			report := fmt.Sprintf("queue=orders-1 segment=%d offset=%d ", segment, sound.placed[want[hit]].Addr.Offset())
			if !strings.Contains(n.logged.String(), report) {
				t.Fatalf("%s: the log lacks %q:\n%s", at, report, &n.logged)
			}
		})
		if losses == 0 {
			t.Error("no flip hit a message")
		}
	})
}

func requireAll(t *testing.T, want []uint64) func(*node, string, []uint64) {
	return func(n *node, at string, got []uint64) {
		if !slices.Equal(got, want) || n.Stats().LostMessages != 0 {
			t.Fatalf("%s left %d messages of %d, with %+v:\n%s", at, len(got), len(want), n.Stats(), &n.logged)
		}
	}
}

func TestFlippedBitInPackCostsNothing(t *testing.T) {
	for _, compression := range []msgstore.Compression{msgstore.NoCompression, msgstore.S2, msgstore.Zstd} {
		t.Run(compression.String(), func(t *testing.T) {
			eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
				writer, err := openNode(t, fakedisk.New(1), compression)
				ok(t, err)
				var want []uint64
				for id := range uint64(12) {
					ok(t, errors.Join(writer.publish(1, id, 80), writer.publish(2, id, 900)))
					want = append(want, id)
				}
				writer.consume(2)
				writer.reclaim()
				d := stop(writer)
				eachFlip(t, d, files(t, d, "/segments", ".pack"), 2, func(n *node, at string, got []uint64) {
					requireAll(t, want)(n, at, got)
					if n.store.Stats().Mended == 0 {
						t.Fatalf("%s was not reported", at)
					}
				})
			})
		})
	}
}

// checkpointedDisk returns the disk of a stopped node whose queue was filled and then saved.
func checkpointedDisk(t *testing.T, stop func(*node) *fakedisk.Disk, count, size int) (*fakedisk.Disk, []uint64) {
	writer := startNode(t, fakedisk.New(1))
	want := writer.fill(1, count, size)
	writer.reclaim()
	return stop(writer), want
}

func TestFlippedBitInCheckpointCostsNothing(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		d, want := checkpointedDisk(t, stop, 8, 900)
		copies := files(t, d, "", "checkpoint")
		for i := range copies {
			copies[i].Size = 400 // the rest is room to grow
		}
		eachFlip(t, d, copies, 2, requireAll(t, want))
	})
}

func TestIndexFilesAreRebuilt(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		d, want := checkpointedDisk(t, stop, 600, 3)
		check := func(n *node, at string, got []uint64) {
			requireAll(t, want)(n, at, got)
			if n.Stats().RebuiltIndexes == 0 || !strings.Contains(n.logged.String(), "queue=orders-1") {
				t.Fatalf("%s was not reported", at)
			}
		}
		indexes := files(t, d, "/index", ".idx")
		eachFlip(t, d, indexes, 150, check)

		cut := d.Kill()
		edit(t, cut, indexes[0].Name, func(f disk.File) error { return f.Truncate(5000) })
		n := startNode(t, cut)
		check(n, "a short file", n.consume(1))

		ok(t, d.Remove(indexes[0].Name))
		n = startNode(t, d)
		check(n, "a missing file", n.consume(1))
	})
}

func edit(t *testing.T, d *fakedisk.Disk, path string, change func(disk.File) error) {
	f, err := d.Edit(path)
	ok(t, err)
	ok(t, errors.Join(change(f), f.Close()))
}

func overwrite(t *testing.T, d *fakedisk.Disk, path string, offset int64, data []byte) {
	edit(t, d, path, func(f disk.File) error { _, err := f.WriteAt(data, offset); return err })
}

func TestLossThatCannotBeMendedStopsOpen(t *testing.T) {
	writer := startNode(t, fakedisk.New(1))
	writer.fill(1, 100, 60)
	writer.reclaim()
	checkpointed := len(files(t, writer.disk, "/segments", ".seg"))
	writer.fill(2, 100, 60)
	segments := files(t, writer.disk, "/segments", ".seg")
	remove := func(paths ...string) func(*fakedisk.Disk) {
		return func(d *fakedisk.Disk) {
			for _, path := range paths {
				ok(t, d.Remove(path))
			}
		}
	}
	zero := func(path string, offset int64) func(*fakedisk.Disk) {
		return func(d *fakedisk.Disk) { overwrite(t, d, path, offset, make([]byte, 512)) }
	}
	for name, harm := range map[string]func(*fakedisk.Disk){
		"both checkpoints gone":               remove(dataDir+"/checkpoint.0", dataDir+"/checkpoint.1"),
		"a checkpointed segment gone":         remove(segments[0].Name),
		"the checkpoint's segment gone":       remove(segments[checkpointed-1].Name),
		"a segment of the tail gone":          remove(segments[checkpointed].Name),
		"a zeroed sector in the tail":         zero(segments[checkpointed].Name, 1024),
		"a zeroed header in the tail":         zero(segments[checkpointed].Name, 0),
		"a zeroed header in the last segment": zero(segments[len(segments)-1].Name, 0),
	} {
		image := writer.disk.Kill()
		harm(image)
		before := files(t, image, "/segments", "")
		if _, err := openNode(t, image, msgstore.NoCompression); !errors.Is(err, msgstore.ErrDamaged) {
			t.Errorf("%s: Open returned %v", name, err)
		}
		if !slices.Equal(before, files(t, image, "/segments", "")) {
			t.Errorf("%s: Open changed the segments that a repair needs", name)
		}
	}
}

func TestHalfMadeFilesDoNotBlockOpen(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		writer := startNode(t, fakedisk.New(1))
		want := writer.fill(1, 30, 200)
		next := uint64(len(writer.store.Segments()) + 1)
		d := stop(writer)
		for _, name := range []string{
			"segments/" + msgstore.SegmentInfo{First: next, Last: next}.FileName(),
			"segments/" + msgstore.SegmentInfo{First: next + 2, Last: next + 2}.FileName(),
			"segments/" + msgstore.SegmentInfo{First: 1, Last: 2, Packed: true}.FileName() + ".tmp",
			"index/256-0.idx", "index/999-0.idx", "checkpoint.0", "checkpoint.1",
		} {
			for _, content := range [][]byte{nil, []byte("SILT"), make([]byte, 4096), filler[:700]} {
				image := d.Kill()
				ok(t, disk.WriteFile(image, dataDir+"/"+name, content))
				n := startNode(t, image)
				ok(t, n.publish(1, 30, 200))
				n = startNode(t, image.PowerLoss())
				requireAll(t, append(want, 30))(n, fmt.Sprintf("%s of %d bytes", name, len(content)), n.consume(1))
			}
		}
	})
}

func TestFullDiskDrainsAndResumes(t *testing.T) {
	for _, cause := range []string{"the log", "another program"} {
		t.Run("filled by "+cause, func(t *testing.T) {
			eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
				const capacity = 256 << 10
				d := fakedisk.New(1)
				d.SetCapacity(capacity)
				n := startNode(t, d)
				n.fill(1, 20, 1)
				n.reclaim()
				n.consume(1)
				// Nobody consumes this queue, and its index needs a new file.
				stalled := n.fill(1, 400, 1)
				var want []uint64
				var err error
				for id := uint64(0); err == nil; id++ {
					if err = n.publish(2, id, 2000); err == nil {
						want = append(want, id)
					}
				}
				if !disk.IsFull(err) || n.store.Err() != nil {
					t.Fatalf("publishing ended with %v, and the store with %v", err, n.store.Err())
				}
				if cause == "another program" {
					d.SetCapacity(d.Used())
				}
				n = startNode(t, stop(n))
				requireAll(t, want)(n, "a full disk", n.consume(2))
				n.reclaim()
				if used := n.disk.Used(); used > capacity/2 {
					t.Errorf("%d bytes are in use after draining", used)
				}
				ok(t, n.publish(2, 7, 2000))
				n = startNode(t, n.disk.PowerLoss())
				requireAll(t, stalled)(n, "a full disk", n.consume(1))
				requireAll(t, []uint64{7})(n, "a disk with room again", n.consume(2))
			})
		})
	}
}

func TestTheNextCheckpointMakesUpForRemovedCopies(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	for queue := range uint64(30) { // so that a small change would only be added
		n.fill(queue+2, 20, 3)
	}
	n.reclaim()
	for _, file := range files(t, n.disk, "", "checkpoint") {
		ok(t, n.disk.Remove(file.Name))
	}
	ok(t, n.disk.SyncDir(dataDir))
	want := n.fill(1, 2, 3)
	n.reclaim()
	n = startNode(t, n.disk.PowerLoss())
	requireAll(t, want)(n, "removing", n.consume(1))
}
