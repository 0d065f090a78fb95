package msgstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestAnAliasIsTheSameRecordToEveryReader(t *testing.T) {
	f := fakeSharing(t, NoCompression)
	bodies := f.fanOut(20, 3, 2)
	plain := f.put(f.payloads[0], 2)
	if size := bodies[0].aliases[0].Size; size != plain.Size {
		t.Errorf("an alias has the size %d, and an ordinary record %d", size, plain.Size)
	}
	if used := f.Segments()[0].UsedBytes; used > 26_000 {
		t.Errorf("21 payloads of 1,000 bytes take %d", used)
	}
	noError(t, f.Sync())

	scanned := f.scanAll()
	for _, b := range bodies {
		for _, record := range b.aliases {
			want := seenRecord{Location: record.Location, kind: fixtureKind, payload: string(f.payloads[b.seq]), refs: record.refs, sharedAt: b.addr}
			noError(t, f.View(func(r *Reader) error {
				read, err := r.Read(record.Location)
				if err == nil && !reflect.DeepEqual(see(read), want) {
					t.Fatalf("read %+v, want %+v", see(read), want)
				}
				return err
			}))
			if !slices.ContainsFunc(scanned, func(s seenRecord) bool { return reflect.DeepEqual(s, want) }) {
				t.Fatalf("a scan lacks %+v", want)
			}
		}
		if _, err := f.read(Location{Addr: b.addr, Size: recordHeaderSize + b.size}); !errors.Is(err, ErrDamaged) {
			t.Fatalf("reading a payload's own record gave %v", err)
		}
	}
	salvaged, faults := f.salvageAll()
	if len(scanned) != 20+60+1 || !reflect.DeepEqual(salvaged, scanned) || len(faults) > 0 {
		t.Errorf("a scan finds %d records, and salvage %d with the faults %v", len(scanned), len(salvaged), faults)
	}
	for _, readOnly := range []bool{false, true} {
		next := f.on(f.fake().Kill(), readOnly)
		if !reflect.DeepEqual(next.replayed, scanned) || !reflect.DeepEqual(next.scanAll(), scanned) {
			t.Errorf("replay (read-only: %t) gave %d records that differ", readOnly, len(next.replayed))
		}
		next.audit(122)
		if got, want := next.files.segments[0].summary, f.files.segments[0].summary; got != want {
			t.Errorf("replay counts %+v, and writing %+v", got, want)
		}
	}
}

func TestAnAliasAfterTheCheckpointFindsItsPayloadBeforeIt(t *testing.T) {
	f := fakeSharing(t, NoCompression)
	bodies := f.fanOut(5, 1, 1)
	f.drop(bodies[0].aliases[0])
	f.collect()
	for _, b := range bodies {
		f.share(b, 1, 1, false)
	}
	next := f.on(f.fake().Kill(), false)
	next.audit(9)
	got := next.files.segments[0].summary
	want := f.files.segments[0].summary
	got.measuredPrefixes = want.measuredPrefixes // which a checkpoint does not hold
	if got != want {
		t.Errorf("replay counts %+v, and writing %+v", got, want)
	}
}

func TestAPayloadIsWrittenAgainInTheNextSegment(t *testing.T) {
	f := fakeSharing(t, NoCompression)
	b := f.fanOut(1, 1, 1)[0]
	f.endSegment()
	later := f.share(b, 1, 1, false)
	f.drop(b.aliases[0])
	f.collect()
	f.audit(1)
	if first := f.Segments()[0].First; first != later.Addr.Segment() {
		t.Errorf("segment %d is kept for an alias at %v", first, later.Addr)
	}
}

func TestCompactionKeepsAPayloadWhileAnAliasIsHeld(t *testing.T) {
	for _, compression := range []Compression{NoCompression, S2, Zstd} {
		for _, owners := range []int{1, 60} { // so many are worth trimming
			t.Run(fmt.Sprintf("%v, %d owners", compression, owners), func(t *testing.T) {
				f := fakeSharing(t, compression)
				bodies := f.fanOut(32, 3, owners)
				f.endSegment()
				f.collect()
				f.wantRest()
				// One owner of the last group lags, on fewer bodies each time.
				for _, every := range []uint64{4, 16} {
					var payloads, prefixes []Address
					for _, b := range bodies {
						for ref := range f.refs.held {
							if ref.Seq == b.seq && (b.seq%every != every-1 || ref.Owner != uint64(2*owners)) {
								f.release(ref)
							}
						}
						if b.seq%every == every-1 {
							payloads = append(payloads, b.addr)
							prefixes = append(prefixes, b.prefix.Addr)
						}
					}
					f.collect()
					if got := f.storedIn(sharedPayload, 0); !slices.Equal(got, payloads) {
						t.Fatalf("the payloads %v are kept, want %v", got, payloads)
					}
					if got := f.storedIn(ordinary, prefixKind); !slices.Equal(got, prefixes) {
						t.Fatalf("the prefixes %v are kept, want %v", got, prefixes)
					}
					if used := f.Segments()[0].UsedBytes; used > int64(1100*len(payloads)) {
						t.Errorf("%d payloads take %d bytes", len(payloads), used)
					}
					f.wantRest()
					f.audit(len(payloads))
					f.on(f.fake().Kill(), true).audit(len(payloads))
					if salvaged, faults := f.salvageAll(); !reflect.DeepEqual(salvaged, f.scanAll()) || len(faults) > 0 {
						t.Errorf("salvage finds %d other records, with the faults %v", len(salvaged), faults)
					}
					noError(t, f.Close())
					f = f.on(f.fake(), false)
					f.wantRest()
				}
			})
		}
	}
}

func TestGCRestsWhileOneSharerHoldsEveryPayload(t *testing.T) {
	f := fakeSharing(t, NoCompression)
	bodies := f.fanOut(40, 10, 1)
	f.endSegment()
	for group := range 9 {
		for _, b := range bodies {
			f.drop(b.aliases[group])
		}
		f.collect()
		f.wantRest()
	}
	f.audit(40)
	if copied := f.Stats().CopiedBytes; copied != 0 {
		t.Errorf("GC copied %d bytes of a file that is mostly live", copied)
	}
}

// A prefix is kept only once something after it is, and a pack is in the order of addresses.
func TestAnAliasMayLieBetweenAPrefixAndItsRecord(t *testing.T) {
	f := fakeSharing(t, NoCompression)
	f.drop(f.put(noise(0, 20_000), 1))
	bodies := f.fanOut(2, 1, 1)
	f.share(bodies[0], 1, 1, false)
	f.put(noise(0, 100), 1)
	f.drop(bodies[1].aliases[0])
	f.endSegment()
	f.collect()
	f.audit(3)
	if _, err := f.read(bodies[1].prefix); err != nil || !f.Segments()[0].Packed {
		t.Errorf("reading the prefix in %+v: %v", f.Segments()[0], err)
	}
}

func TestPayloadsOfVolatileAliasesAreFreedAfterACrash(t *testing.T) {
	f := fakeSharing(t, NoCompression)
	f.put(noise(0, 100), 1)
	for range 40 {
		b := f.newBody(noise(0, 1000))
		f.share(b, 0, 1, true)
		f.share(b, 1, 1, true)
	}
	f.put(noise(0, 100), 1)
	f = f.on(f.fake().Kill(), false)
	f.collect()
	f.audit(2)
	if used := f.Segments()[0].UsedBytes; used > 1000 {
		t.Errorf("two small records keep %d bytes", used)
	}
}

// An alias is shorter than its Size, so that passes the end of a real mapping.
func TestATruncatedSegmentMayEndInAnAlias(t *testing.T) {
	f := openSharing(t, t.TempDir(), Options{FS: &mappingFS{FS: disk.OS}, Manual: true, SegmentSize: fixtureSegment})
	b := f.newBody(noise(0, 9000))
	f.drop(f.share(b, 0, 1, false))
	f.share(b, 1, 1, false)
	f.drop(f.share(b, 2, 1, false), f.put(noise(0, 40_000), 1))
	f.endSegment()
	f.collect()
	if g := f.Segments()[0]; g.Packed || g.FileBytes > 9300 {
		t.Fatalf("the segment was not cut short: %+v", g)
	}
	f.wantRest()
	f.audit(1)
	noError(t, f.Close())
	f.on(f.options.FS, true).audit(1)
	f.on(f.options.FS, false).audit(1)
}

// backUp returns the backup, and the damage that it names.
func (f *sharing) backUp() (copied *fakedisk.Disk, damage string) {
	copied = fakedisk.New(2)
	noError(f.tb, f.Backup(func([]BackupFile) error { return nil }, func(file BackupFile, from io.ReaderAt) error {
		damage += file.Damage
		content, err := io.ReadAll(io.NewSectionReader(from, 0, file.Size))
		to := path.Join(f.dir, file.Name)
		return errors.Join(err, copied.MkdirAll(path.Dir(to)), disk.WriteFile(copied, to, content))
	}))
	return copied, damage
}

func TestABackupKeepsTheSharing(t *testing.T) {
	f := fakeSharing(t, NoCompression)
	for _, b := range f.fanOut(30, 5, 1)[:25] {
		f.drop(b.aliases...)
	}
	f.endSegment()
	f.collect()
	last := f.fanOut(10, 5, 1)[0]
	copied, damage := f.backUp()
	if size := copied.Used(); damage != "" || size > f.fileBytes() {
		t.Errorf("the backup takes %d bytes, with the damage %q", size, damage)
	}
	restored := f.on(copied, false)
	restored.audit(75)
	if !reflect.DeepEqual(restored.scanAll(), f.scanAll()) {
		t.Error("the backup has other records")
	}
	noError(t, f.fake().FlipBit(f.segmentPath(last.addr.Segment()), last.addr.Offset()+100, 0))
	if _, damage := f.backUp(); damage == "" {
		t.Error("a backup passes over a damaged payload")
	}
}

func TestOneWrongByteCostsOnlyThoseWhoShareIt(t *testing.T) {
	places := map[string]struct {
		at func(*body) Address
		// lost are the places among the body's aliases.
		lost []int
	}{
		"payload's header":  {func(b *body) Address { return b.addr + 7 }, nil},
		"payload":           {func(b *body) Address { return b.addr + 500 }, []int{0, 1, 2}},
		"alias's header":    {func(b *body) Address { return b.aliases[1].Addr + 7 }, nil},
		"alias's distance":  {func(b *body) Address { return b.aliases[1].Addr + recordHeaderSize }, []int{1}},
		"alias's reference": {func(b *body) Address { return b.aliases[1].Addr + recordHeaderSize + 5 }, []int{1}},
	}
	for name, place := range places {
		for _, when := range []string{"after the checkpoint", "before the checkpoint", "before packing", "in a pack"} {
			t.Run(name+" "+when, func(t *testing.T) {
				f := fakeSharing(t, NoCompression)
				f.drop(f.put(noise(0, 30_000), 1))
				bodies := f.fanOut(4, 3, 1)
				f.endSegment()
				noError(t, f.Sync())
				f.drop(f.put(nil, 1)) // its mark shows that the rest was synced
				hit := bodies[2]
				offset := place.at(hit).Offset()
				lost := place.lost
				switch when {
				case "before the checkpoint":
					noError(t, f.Checkpoint())
				case "in a pack":
					f.collect()
					offset = f.offsetInPack(hit, place.at(hit))
					lost = nil // the block's checksum mends it
				}
				noError(t, f.fake().FlipBit(f.firstPath(), offset, 6))
				if when == "before packing" {
					f.collect()
				}

				var all, want []stored
				for _, b := range bodies {
					for i, record := range b.aliases {
						all = append(all, record)
						if b != hit || !slices.Contains(lost, i) {
							want = append(want, record)
						}
					}
				}
				next := f.on(f.fake().Kill(), false)
				if got := next.readable(all); !slices.Equal(got, locations(want)) {
					t.Errorf("%v can be read, want %v", got, locations(want))
				}
				salvaged, _ := f.salvageAll()
				for by, seen := range map[string][]seenRecord{"scan": next.scanAll(), "salvage": salvaged, "replay": next.replayed} {
					for _, record := range all {
						i := slices.IndexFunc(seen, func(s seenRecord) bool { return s.Addr == record.Addr })
						if i < 0 && by == "replay" && when != "after the checkpoint" {
							continue
						}
						damaged := !slices.Contains(locations(want), record.Location)
						if i < 0 || seen[i].damaged != damaged || !slices.Equal(seen[i].refs, record.refs) {
							t.Errorf("%s is wrong about the alias at %v (found: %t)", by, record.Addr, i >= 0)
						}
					}
				}
				if len(next.asideFiles()) == 0 {
					t.Error("the damage was not noted")
				}
			})
		}
	}
}

// offsetInPack finds an address of b's in the first file, which is a raw pack.
func (f *sharing) offsetInPack(b *body, at Address) int64 {
	start := b.addr
	if at >= b.aliases[1].Addr {
		start = b.aliases[1].Addr
	}
	prefix := bytes.Index(f.contentOf(f.firstPath()), le.AppendUint64(nil, uint64(start)))
	if !f.Segments()[0].Packed || prefix < 0 {
		f.tb.Fatalf("%v is not packed in %s", start, f.firstPath())
	}
	return int64(prefix) + addressSize + int64(at-start)
}

// FuzzAliasesUnderGC mixes aliases with ordinary records, releases, GC and crashes.
func FuzzAliasesUnderGC(f *testing.F) {
	for seed := range uint64(12) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := fakeSharing(t, Compression(seed%3))
		var recent []*body
		var held []stored
		for step := range 600 {
			switch n := rng.IntN(100); {
			case n < 20 || len(recent) == 0:
				recent = append(recent[max(len(recent)-8, 0):], s.newBody(prose(step, 1+rng.IntN(3000))))
			case n < 55:
				b := recent[rng.IntN(len(recent))]
				held = append(held, s.share(b, 40*len(b.aliases), 1+rng.IntN(2)*rng.IntN(40), false))
			case n < 62:
				held = append(held, s.put(prose(step, rng.IntN(3000)), 1))
			case n < 95 && len(held) > 0:
				i := rng.IntN(len(held))
				kept := rng.IntN(2) * rng.IntN(2)
				s.release(held[i].refs[kept:]...)
				held[i].refs = held[i].refs[:kept]
				held = slices.DeleteFunc(held, func(record stored) bool { return len(record.refs) == 0 })
			case n < 99:
				s.collect()
			default:
				noError(t, s.Checkpoint())
				s = s.on(s.fake().PowerLoss(), false)
			}
		}
		s.collect()
		s.collect()
		s.wantRest()
		s.audit(len(s.refs.held))
		if seen := s.scanAll(); !slices.IsSortedFunc(seen, func(a, b seenRecord) int { return int(a.Addr) - int(b.Addr) }) {
			t.Error("the records are out of order")
		}
	})
}
