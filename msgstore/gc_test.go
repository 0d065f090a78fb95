package msgstore

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestGCDeletesOnlyWhatACheckpointHoldsDead(t *testing.T) {
	f := fakeFixture(t)
	filled := f.fill(3, 1, noise)
	noError(t, f.Checkpoint())
	f.drop(slices.Concat(filled[0], filled[2])...)
	noError(t, f.Collect())
	f.successor(manualOn(f.fake().Kill())).audit(len(slices.Concat(filled...)))

	f.collect()
	if stats := f.Stats(); stats.Deleted != 2 || stats.CopiedBytes != 0 || stats.FreedBytes != 2*fixtureSegment {
		t.Errorf("%+v", stats)
	}
	f.wantFreed(filled[0][0])
	f.audit(len(filled[1]))
	f.reopen().audit(len(filled[1]))
}

func TestGCTruncatesADeadTail(t *testing.T) {
	f := fakeFixture(t)
	records := f.fill(1, 1, noise)[0]
	f.drop(records[20:]...)
	f.collect()
	last := records[19]
	if g := f.Segments()[0]; g.Packed || g.FileBytes != last.Addr.Offset()+int64(last.Size) || f.Stats().CopiedBytes != 0 {
		t.Errorf("%+v after %+v", g, f.Stats())
	}
	f.wantFreed(records[20])
	f.audit(20)
	f.successor(manualOn(f.fake().Kill())).audit(20)
}

func TestGCTruncatesAnUnusedTail(t *testing.T) {
	f := fakeFixture(t)
	f.put(noise(0, fixtureSegment*6/10), 1)
	f.put(noise(1, fixtureSegment*6/10), 1)
	f.collect()
	files := f.Segments()
	if files[0].Packed || files[0].FileBytes != files[0].UsedBytes || files[1].FileBytes != fixtureSegment {
		t.Errorf("%+v", files)
	}
	f.audit(2)
	f.successor(manualOn(f.fake().Kill())).audit(2)
}

func TestGCCompactsOnlyBelowTheThreshold(t *testing.T) {
	for threshold, wantPacked := range map[float64]bool{0.25: false, 0.5: true} {
		options := manualOn(fakedisk.New(1))
		options.GCThreshold = threshold
		f := openFixture(t, "/store", options)
		records := f.fill(1, 1, noise)[0]
		kept := f.thin(records, 3)
		f.collect()
		g := f.Segments()[0]
		if g.Packed != wantPacked || g.Packed && g.FileBytes > g.LiveBytes*21/20 {
			t.Fatalf("a third is live and the threshold is %v: %+v", threshold, g)
		}
		if g.Packed {
			f.wantFreed(records[0])
			f.wantFreed(records[3])
		}
		f.audit(len(kept))
		f.successor(manualOn(f.fake().Kill())).audit(len(kept))
	}
}

func TestGCRewritesAPackThatTurnsSparse(t *testing.T) {
	f := fakeFixture(t)
	kept := f.thin(slices.Concat(f.fill(3, 1, noise)...), 4)
	f.collect()
	before := f.Segments()[0]
	kept = f.thin(kept, 4)
	f.collect()
	if after := f.Segments()[0]; after.FileName() != before.FileName() || after.FileBytes > before.FileBytes/3 {
		t.Errorf("%+v became %+v", before, after)
	}
	f.audit(len(kept))
	f.successor(manualOn(f.fake().Kill())).audit(len(kept))
}

func TestStragglersKeepFewFilesAndAreCopiedFewTimes(t *testing.T) {
	const rounds = 300
	f := fakeFixture(t)
	var live int64
	for round := range rounds {
		records := f.fill(1, 1, prose)[0]
		live += int64(f.thin(records, 50)[0].Size)
		f.collect()
		// Files under a quarter of a segment merge like the digits of a counter.
		if files, limit := len(f.Segments()), int(4*live/fixtureSegment)+6; files > limit {
			t.Fatalf("round %d: %d files for %d live bytes", round, files, live)
		}
		if size := f.fileBytes(); size > 2*live+2*fixtureSegment {
			t.Fatalf("round %d: %d bytes on disk for %d live", round, size, live)
		}
	}
	// A straggler is copied once alone, and once for each doubling up to that quarter.
	if copied := f.Stats().CopiedBytes; copied > 6*live {
		t.Errorf("GC copied %d bytes to keep %d", copied, live)
	}
	f.audit(rounds)
	f.reopen().audit(rounds)
}

func TestSharedRecordsAreNotCompactedWhileLive(t *testing.T) {
	const owners = 10
	f := fakeFixture(t)
	records := slices.Concat(f.fill(4, owners, noise)...)
	// Each record ends up with a different last owner from its neighbours.
	for step := range owners - 1 {
		for i, record := range records {
			f.release(record.refs[(i+step)%owners])
		}
		f.collect()
	}
	if stats := f.Stats(); stats.CopiedBytes != 0 || stats.FreedBytes != 0 {
		t.Errorf("every record is live, yet %+v", stats)
	}
	f.audit(len(records))

	for i, record := range records {
		if i%10 != 0 {
			f.release(record.refs[(i+owners-1)%owners])
		}
	}
	f.collect()
	if size := f.fileBytes(); size > 2*fixtureSegment {
		t.Errorf("a tenth is live, in %d bytes", size)
	}
	f.audit((len(records) + 9) / 10)
}

func TestAnyCompressionReadsAnyOther(t *testing.T) {
	all := []Compression{NoCompression, S2, Zstd}
	for _, written := range all {
		for _, read := range all {
			t.Run(fmt.Sprint(written, " then ", read), func(t *testing.T) {
				options := manualOn(fakedisk.New(1))
				options.Compression = written
				f := openFixture(t, "/store", options)
				kept := f.thin(slices.Concat(f.fill(3, 1, prose)...), 4)
				compactWith := func(want Compression) {
					t.Helper()
					f.collect()
					g := f.Segments()[0]
					if shrank := g.FileBytes < g.UsedBytes/2; !g.Packed || g.Compression != want || shrank != (want != NoCompression) {
						t.Fatalf("under %v: %+v", want, g)
					}
					f.audit(len(kept))
				}
				compactWith(written)
				noError(t, f.Close())

				options.Compression, options.SegmentSize = read, 2*fixtureSegment
				f = f.successor(options)
				f.audit(len(kept))
				kept = f.thin(kept, 3)
				compactWith(read)
			})
		}
	}
}

func TestBlocksThatDoNotShrinkOrAreHugeStayRaw(t *testing.T) {
	for _, compression := range []Compression{S2, Zstd} {
		options := manualOn(fakedisk.New(1))
		options.Compression, options.SegmentSize = compression, 2*maxCompressedBlock
		f := openFixture(t, "/store", options)
		f.put(noise(0, packBlockSize), 1)
		f.put(prose(1, packBlockSize), 1)
		f.put(prose(2, maxCompressedBlock), 1)
		f = f.reopen()
		f.collect()
		var got []Compression
		noError(t, f.View(func(r *Reader) error {
			noError(t, r.pinFrom(1))
			table, err := r.packTable()
			noError(t, err)
			for _, block := range table.blocks {
				got = append(got, block.compression)
			}
			return nil
		}))
		if want := []Compression{NoCompression, compression, NoCompression}; !slices.Equal(got, want) {
			t.Errorf("the blocks are %v, want %v", got, want)
		}
		f.audit(3)

		f = f.reopen()
		if f.collect(); f.Stats().CopiedBytes != 0 {
			t.Errorf("%v was tried again", compression)
		}
	}
}

func TestScanVisitsPacksAndSegmentsInOrder(t *testing.T) {
	f := fakeFixture(t)
	filled := f.fill(3, 1, noise)
	want := slices.Concat(f.thin(slices.Concat(filled[:2]...), 5), filled[2])[3:]
	f.collect()
	var got []Location
	noError(t, f.View(func(r *Reader) error {
		return r.Scan(want[0].Addr, func(record *Record) bool {
			got = append(got, record.Location)
			return len(got) < len(want)
		})
	}))
	if !slices.EqualFunc(got, want, func(a Location, b stored) bool { return a == b.Location }) {
		t.Errorf("visited %v, want %v", got, want)
	}
}

func TestAnIdleStoreShrinksByItself(t *testing.T) {
	f := openFixture(t, "/store", Options{FS: fakedisk.New(1), SegmentSize: fixtureSegment})
	f.drop(slices.Concat(f.fill(5, 1, noise)...)...)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		files := f.listLog()
		if len(files) == 1 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("left: %v", files)
		}
	}
}
