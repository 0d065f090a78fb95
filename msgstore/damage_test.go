package msgstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// packedFixture returns a store whose first file is a pack of several blocks.
func packedFixture(t *testing.T, compression Compression, owners int) (f *fixture, kept []stored) {
	options := manualOn(fakedisk.New(1))
	options.Compression, options.SegmentSize = compression, 4*fixtureSegment
	f = openFixture(t, "/store", options)
	kept = f.thin(slices.Concat(f.fill(2, owners, prose)...), 3)
	for _, record := range kept {
		f.release(record.refs[1:]...)
	}
	f.collect()
	if g := f.Segments()[0]; !g.Packed || g.Last != 2 {
		t.Fatalf("the first file is %+v", g)
	}
	return f, kept
}

func (f *fixture) firstPath() string { return f.files.path(f.files.segments[0]) }

func (f *fixture) contentOf(path string) []byte {
	f.tb.Helper()
	content, err := disk.ReadFile(f.fs, path)
	noError(f.tb, err)
	return content
}

func (f *fixture) scan(from, to Address) (intact []Location, err error) {
	err = f.View(func(r *Reader) error {
		return r.ScanRange(from, to, func(record *Record) bool {
			if !record.Damaged {
				intact = append(intact, record.Location)
			}
			return true
		})
	})
	return intact, err
}

func (f *fixture) readable(records []stored) (intact []Location) {
	f.tb.Helper()
	for _, record := range records {
		payload, err := f.read(record.Location)
		if err == nil && bytes.Equal(payload, f.payloads[record.refs[0].Seq]) {
			intact = append(intact, record.Location)
		} else if !errors.Is(err, ErrDamaged) {
			f.tb.Fatalf("the record at %v reads wrong: %v", record.Addr, err)
		}
	}
	return intact
}

func salvaged(t *testing.T, files disk.FS, before Address) (intact []Location) {
	t.Helper()
	salvage, err := OpenSalvage("/store", Options{FS: files})
	noError(t, err)
	noError(t, salvage.Walk(0, SalvageVisitor{Fault: func(Fault) {}, Progress: func(int64) {}, Record: func(_ string, record *Record) error {
		if !record.Damaged && record.Addr < before {
			intact = append(intact, record.Location)
		}
		return nil
	}}))
	return intact
}

func locations(records []stored) (all []Location) {
	for _, record := range records {
		all = append(all, record.Location)
	}
	return all
}

// asideFiles returns what is in damaged/, by name.
func (f *fixture) asideFiles() map[string][]byte {
	entries, err := f.fs.List(f.damagedPath(""))
	if !errors.Is(err, fs.ErrNotExist) {
		noError(f.tb, err)
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name] = f.contentOf(f.damagedPath(entry.Name))
	}
	return files
}

func TestABrokenPackTableCostsNoRecord(t *testing.T) {
	for _, compression := range []Compression{NoCompression, S2, Zstd} {
		for _, owners := range []int{1, 100} {
			for _, known := range []bool{false, true} {
				t.Run(fmt.Sprintf("%v, %d owners, known to the checkpoint: %t", compression, owners, known), func(t *testing.T) {
					f, kept := packedFixture(t, compression, owners)
					if known {
						noError(t, f.Checkpoint())
					}
					image := f.fake().Kill()
					patchFile(t, image, f.firstPath(), f.Segments()[0].FileBytes-60, make([]byte, 60))
					f = f.successor(manualOn(image))
					f.audit(len(kept))

					// The table is carved once, however often the file is mapped.
					g := f.files.segments[0]
					carved := g.damage.carved
					f.files.close()
					f.audit(len(kept))
					if carved == nil || g.damage.carved != carved || len(carved.blocks) < 4 {
						t.Errorf("carved %+v, and then %+v", carved, g.damage.carved)
					}
				})
			}
		}
	}
}

func TestTheStoreReadsWhateverSalvageFinds(t *testing.T) {
	builds := map[string]func() (*fixture, []stored){
		"segment": func() (*fixture, []stored) {
			f := fakeFixture(t)
			return f, f.fill(1, 1, prose)[0]
		},
		"trimmed pack": func() (*fixture, []stored) { return packedFixture(t, NoCompression, 100) },
	}
	for _, compression := range []Compression{NoCompression, S2, Zstd} {
		builds[compression.String()+" pack"] = func() (*fixture, []stored) { return packedFixture(t, compression, 1) }
	}
	for name, build := range builds {
		t.Run(name, func(t *testing.T) {
			sound, records := build()
			noError(t, sound.Checkpoint())
			path, end := sound.firstPath(), records[len(records)-1].Addr+1
			size := sound.Segments()[0].FileBytes
			partial := 0
			for seed := range uint64(30) {
				rng, image := rand.New(rand.NewPCG(seed, 0)), sound.fake().Kill()
				for range 1 + rng.IntN(2) {
					at := rng.Int64N(size)
					patchFile(t, image, path, at, noise(int(seed), int(min(1+rng.Int64N(size/30), size-at))))
				}
				switch seed % 3 {
				case 1:
					patchFile(t, image, path, size-50, make([]byte, 50))
				case 2:
					file, err := image.Edit(path)
					noError(t, err)
					noError(t, errors.Join(file.Truncate(size-rng.Int64N(size/2)), file.Close()))
				}
				want := salvaged(t, image, end)
				if 0 < len(want) && len(want) < len(records) {
					partial++
				}
				f := sound.successor(manualOn(image))
				scanned, _ := f.scan(0, end) // which of them hide records is not the point
				if read := f.readable(records); !slices.Equal(read, want) || !slices.Equal(scanned, want) {
					t.Fatalf("seed %d: salvage finds %d records, Read %d and Scan %d", seed, len(want), len(read), len(scanned))
				}

				// Compaction keeps them too.
				first := f.files.segments[0]
				noError(t, f.Checkpoint())
				noError(t, f.compact([]*segment{first}, f.refs.held, &pacer{store: f.Store}))
				if read := f.readable(records); !slices.Equal(read, want) {
					t.Fatalf("seed %d: compaction left %d records of %d", seed, len(read), len(want))
				}
			}
			if partial < 15 {
				t.Errorf("only %d seeds lost some records and kept others", partial)
			}
		})
	}
}

func TestScanGoesOnAfterDamageAndKeepsToItsRange(t *testing.T) {
	f := fakeFixture(t)
	records := slices.Concat(f.fill(2, 1, noise)...)
	patchFile(t, f.fs, f.segmentPath(1), records[20].Addr.Offset(), make([]byte, 1500))
	all := locations(records)
	end := all[len(all)-1].Addr + 1
	for name, c := range map[string]struct {
		from, to Address
		want     []Location
		damaged  bool
	}{
		"all":                       {0, end, slices.Concat(all[:20], all[22:]), true},
		"up to the damage":          {all[3].Addr, all[20].Addr, all[3:20], false},
		"from within the damage":    {all[21].Addr, all[30].Addr, all[22:30], true},
		"after the damage":          {all[22].Addr, all[100].Addr, all[22:100], false},
		"from the middle of a body": {all[30].Addr + 100, all[40].Addr + 1, all[31:41], false},
	} {
		if got, err := f.scan(c.from, c.to); !slices.Equal(got, c.want) || errors.Is(err, ErrDamaged) != c.damaged {
			t.Errorf("%s: visited %d records of %d, with %v", name, len(got), len(c.want), err)
		}
	}
}

func TestScanFromARecordReadsNothingBeforeIt(t *testing.T) {
	plain := fakeFixture(t)
	packed, kept := packedFixture(t, NoCompression, 1)
	for f, records := range map[*fixture][]stored{plain: plain.fill(1, 1, noise)[0], packed: kept} {
		patchFile(t, f.fs, f.firstPath(), 100, make([]byte, 3000))
		want := locations(records)[50:55]
		if got, err := f.scan(want[0].Addr, want[4].Addr+1); err != nil || !slices.Equal(got, want) || len(f.asideFiles()) > 0 {
			t.Errorf("%s: visited %v with %v, and met damage in %d files", f.firstPath(), got, err, len(f.asideFiles()))
		}
	}
}

func TestADamagedFileIsSetAsideWhole(t *testing.T) {
	segment := func() (*fixture, []stored) {
		f := fakeFixture(t)
		return f, f.fill(1, 1, noise)[0]
	}
	pack := func() (*fixture, []stored) { return packedFixture(t, NoCompression, 1) }
	for name, c := range map[string]struct {
		build func() (*fixture, []stored)
		free  func(*fixture, []stored) (kept []stored)
	}{
		"dead segment":   {segment, func(f *fixture, r []stored) []stored { f.drop(r...); return nil }},
		"dead tail":      {segment, func(f *fixture, r []stored) []stored { f.drop(r[20:]...); return r[:20] }},
		"sparse segment": {segment, func(f *fixture, r []stored) []stored { return f.thin(r, 5) }},
		"dead pack":      {pack, func(f *fixture, r []stored) []stored { f.drop(r...); return nil }},
		"sparse pack":    {pack, func(f *fixture, r []stored) []stored { return f.thin(r, 5) }},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", restart: ", restart), func(t *testing.T) {
				f, records := c.build()
				path, name := f.firstPath(), f.files.segments[0].name()
				patchFile(t, f.fs, path, 10, make([]byte, 200))
				content := f.contentOf(path)
				noError(t, f.Checkpoint())
				if _, err := f.read(records[0].Location); !errors.Is(err, ErrDamaged) {
					t.Fatalf("the damaged record reads with %v", err)
				}
				if restart {
					f = f.successor(manualOn(f.fake().PowerLoss()))
					patchFile(t, f.fs, path, 10, make([]byte, 200)) // it was not synced
				}
				f.drop(records[0])
				kept := c.free(f, records[1:])

				// Whenever the process dies, the damaged bytes are in one place or the other.
				f.fake().SetHook(func(op fakedisk.Op) error {
					after := f.successor(manualOn(f.fake().Kill()))
					after.collect()
					inPlace, _ := disk.ReadFile(after.fs, path)
					aside := after.asideFiles()
					if !bytes.Equal(inPlace, content) && !bytes.Equal(aside[name], content) && !bytes.Equal(aside[name+".2"], content) {
						t.Errorf("a crash before %v loses the damaged file", op)
					}
					return nil
				})
				f.collect()
				f.fake().SetHook(nil)
				if aside := f.asideFiles(); len(aside) != 1 || !bytes.Equal(aside[name], content) || f.Stats().SetAside != 1 {
					t.Fatalf("%d files are set aside, and %s has %d bytes of %d: %+v", len(aside), name, len(aside[name]), len(content), f.Stats())
				}
				f.audit(len(kept))

				// What took its place is sound.
				f = f.reopen()
				f.drop(kept...)
				f.collect()
				if len(f.asideFiles()) != 1 || f.Stats().SetAside != 0 {
					t.Errorf("a sound file was set aside: %+v", f.Stats())
				}
			})
		}
	}
}

func TestReadingAFreedRecordIsNoDamage(t *testing.T) {
	f := fakeFixture(t)
	filled := f.fill(3, 1, noise)
	f.drop(slices.Concat(filled[0][20:], filled[1])...)
	f.thin(filled[2], 3)
	f.collect()
	for _, record := range []stored{filled[0][20], filled[0][30], filled[1][0], filled[2][0], filled[2][3]} {
		f.wantFreed(record)
	}
	if aside := f.asideFiles(); len(aside) > 0 {
		t.Errorf("%d files are marked as damaged", len(aside))
	}
}
