package fakedisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// sectors expands each letter to a whole sector.
func sectors(letters string) []byte {
	var p []byte
	for _, c := range []byte(letters) {
		p = append(p, bytes.Repeat([]byte{c}, 512)...)
	}
	return p
}

func write(f disk.File, letters string, sector int64) error {
	_, err := f.WriteAt(sectors(letters), sector*512)
	return err
}

// durable creates a file that is on disk for good, and opens it.
func durable(t testing.TB, d *fakedisk.Disk, path, letters string) disk.File {
	t.Helper()
	check(t, disk.WriteFile(d, path, sectors(letters)))
	f, err := d.Edit(path)
	check(t, err)
	return f
}

// describe prints the files under dir with a letter a sector, and _ for zeros.
func describe(t *testing.T, d *fakedisk.Disk, dir string) string {
	entries, err := d.List(dir)
	check(t, err)
	var files []string
	for _, e := range entries {
		if e.IsDir {
			files = append(files, e.Name+"("+describe(t, d, dir+"/"+e.Name)+")")
			continue
		}
		data, err := disk.ReadFile(d, dir+"/"+e.Name)
		check(t, err)
		letters := ""
		for s := range slices.Chunk(data, 512) {
			if bytes.Count(s, s[:1]) != len(s) {
				t.Fatalf("%s is torn inside a sector: %q", e.Name, s)
			}
			letters += string(s[:1])
		}
		files = append(files, e.Name+"="+strings.ReplaceAll(letters, "\x00", "_"))
	}
	return strings.Join(files, " ")
}

// wantOutcomes checks that power loss leads to all of want and nothing else.
func wantOutcomes(t *testing.T, d *fakedisk.Disk, want ...string) {
	t.Helper()
	before := describe(t, d, "/")
	seen := map[string]bool{}
	for range 500 {
		seen[describe(t, d.PowerLoss(), "/")] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("outcomes\n got %q\nwant %q", got, want)
	}
	if after := describe(t, d, "/"); after != before {
		t.Fatalf("taking images changed the disk from %q to %q", before, after)
	}
}

func TestUnsyncedWritesAreDroppedReorderedAndTorn(t *testing.T) {
	d := fakedisk.New(1)
	f := durable(t, d, "f", "aa")
	check(t, write(f, "bb", 0), write(f, "c", 0))
	wantOutcomes(t, d, "f=aa", "f=ab", "f=ba", "f=bb", "f=ca", "f=cb")
	check(t, f.Sync())
	wantOutcomes(t, d, "f=cb")
}

func TestUnsyncedSizes(t *testing.T) {
	d := fakedisk.New(1)
	f := durable(t, d, "f", "a")
	check(t, write(f, "b", 1))
	wantOutcomes(t, d, "f=a", "f=a_", "f=ab")
	check(t, f.Sync(), f.Truncate(512), f.Allocate(3*512))
	wantOutcomes(t, d, "f=ab", "f=a", "f=ab_", "f=a__")
}

func TestNamesAndBytesAreSyncedApart(t *testing.T) {
	d := fakedisk.New(1)
	f, err := d.Create("f")
	check(t, err)
	check(t, write(f, "a", 0))
	named := d.Kill()
	check(t, f.Sync(), named.SyncDir("/"))
	wantOutcomes(t, d, "", "f=a")
	wantOutcomes(t, named, "f=", "f=_", "f=a")
}

func TestDirectoryOperationsAreIndependentAndAtomic(t *testing.T) {
	d := fakedisk.New(1)
	check(t, d.MkdirAll("x"), d.MkdirAll("y"))
	durable(t, d, "x/f", "a")
	durable(t, d, "y/f", "b")
	durable(t, d, "g", "c")
	check(t, d.Rename("x/f", "y/f"), d.Remove("g"))
	wantOutcomes(t, d, "g=c x(f=a) y(f=b)", "g=c x() y(f=a)", "x(f=a) y(f=b)", "x() y(f=a)")
	check(t, d.SyncDir("y"))
	wantOutcomes(t, d, "g=c x() y(f=a)", "x() y(f=a)")
}

func TestSyncedRenameDoesNotBringBackItsSource(t *testing.T) {
	d := fakedisk.New(1)
	check(t, d.MkdirAll("x"))
	_, err := d.Create("f")
	check(t, err, d.Rename("f", "x/f"), d.SyncDir("x"))
	wantOutcomes(t, d, "x(f=)")
}

func TestKillKeepsEverythingUnsyncedAndFreesLocks(t *testing.T) {
	d := fakedisk.New(1)
	f := durable(t, d, "f", "a")
	_, err := d.Lock("f")
	check(t, err, write(f, "b", 0))
	killed := d.Kill()
	check(t, write(f, "c", 0), f.Sync())
	if got := describe(t, killed, "/"); got != "f=b" {
		t.Fatalf("after the kill: %q", got)
	}
	_, err = killed.Lock("f")
	check(t, err)
	wantOutcomes(t, killed, "f=a", "f=b")
}

func TestSyncMissesWritesMadeWhileItRuns(t *testing.T) {
	d := fakedisk.New(1)
	f := durable(t, d, "f", "aa")
	d.SetHook(func(op fakedisk.Op) error {
		if op.Kind == fakedisk.Sync {
			return write(f, "c", 1)
		}
		return nil
	})
	check(t, write(f, "b", 0), f.Sync())
	wantOutcomes(t, d, "f=ba", "f=bc")
}

// WriteFile is atomic at every step, and needs both of its syncs.
func TestWriteFileUnderPowerLoss(t *testing.T) {
	for skipped, want := range map[fakedisk.Kind][]string{
		"":               {"f=b"},
		fakedisk.Sync:    {"f=", "f=_", "f=b"},
		fakedisk.SyncDir: {"f=a", "f=a f.tmp=b", "f=b"},
	} {
		d := fakedisk.New(1)
		durable(t, d, "f", "a")
		var ops []string
		d.SetHook(func(op fakedisk.Op) error {
			ops = append(ops, fmt.Sprint(op))
			if op.Kind == skipped {
				return fakedisk.ErrSkipSync
			}
			for i := 0; i < 50 && skipped == ""; i++ {
				if got := strings.Fields(describe(t, d.PowerLoss(), "/"))[0]; got != "f=a" && got != "f=b" {
					t.Errorf("before %v: %s", op, got)
				}
			}
			return nil
		})
		check(t, disk.WriteFile(d, "f", sectors("b")))
		wantOutcomes(t, d, want...)
		if got := strings.Join(ops, ""); got != "{create f.tmp}{write f.tmp}{sync f.tmp}{rename f}{syncdir .}" {
			t.Errorf("the hook saw %s", got)
		}
	}
}

func TestHookErrorStopsTheOperation(t *testing.T) {
	d := fakedisk.New(1)
	f := durable(t, d, "f", "a")
	d.SetHook(func(fakedisk.Op) error { return syscall.EIO })
	for _, err := range []error{write(f, "b", 0), f.Truncate(0), f.Allocate(9999), f.Sync(), d.Remove("f"), d.MkdirAll("x")} {
		if !errors.Is(err, syscall.EIO) {
			t.Errorf("got %v, want EIO", err)
		}
	}
	wantOutcomes(t, d, "f=a")
	d.SetHook(nil)
	check(t, write(f, "b", 0))
}

func TestCapacity(t *testing.T) {
	d := fakedisk.New(1)
	d.SetCapacity(3 * 512)
	wantFree := func(d *fakedisk.Disk, want int64) {
		t.Helper()
		if got, err := d.Free("/"); got != want || d.Used() != 3*512-want || err != nil {
			t.Fatalf("%d free and %d used (%v), want %d free", got, d.Used(), err, want)
		}
	}
	f := durable(t, d, "f", "aa")
	if err := f.Allocate(4 * 512); !disk.IsFull(err) {
		t.Fatalf("allocating too much: %v", err)
	}
	wantFree(d.PowerLoss(), 512)
	if n, err := f.WriteAt(sectors("bb"), 1024); n != 512 || !disk.IsFull(err) {
		t.Fatalf("writing too much: %d, %v", n, err)
	}
	m, err := f.Map(512)
	check(t, err, write(f, "ccc", 0), f.Close(), d.Remove("f"))
	wantFree(d, 0)
	wantFree(d.Kill(), 3*512)
	check(t, m.Close())
	wantFree(d, 3*512)
}

func TestFlipBit(t *testing.T) {
	d := fakedisk.New(1)
	f := durable(t, d, "f", "a")
	m, err := f.Map(512)
	check(t, err, write(f, "a", 0))
	earlier := d.Kill()
	check(t, d.FlipBit("f", 7, 1))
	want := sectors("a")
	want[7] ^= 2
	for range 20 {
		got, err := disk.ReadFile(d.PowerLoss(), "f")
		if err != nil || !bytes.Equal(got, want) || !bytes.Equal(m.Bytes(), want) {
			t.Fatalf("file %q (%v), mapping %q", got, err, m.Bytes())
		}
	}
	wantOutcomes(t, earlier, "f=a")
	if d.FlipBit("f", 512, 0) == nil {
		t.Error("flipped a bit past the end")
	}
}

func TestMappingIsPoisonedWhereARealOneFaults(t *testing.T) {
	f := durable(t, fakedisk.New(1), "f", "aa")
	m, err := f.Map(3 * 512)
	check(t, err)
	view := m.Bytes()
	want := func(err error, letters ...byte) {
		t.Helper()
		if err != nil || !bytes.Equal(view, sectors(string(letters))) {
			t.Fatalf("want sectors %q, got %q (%v)", letters, view, err)
		}
	}
	const p = fakedisk.Poison
	want(nil, 'a', 'a', p)
	want(f.Truncate(512), 'a', p, p)
	want(f.Allocate(1024), 'a', 0, p)
	want(m.Close(), p, p, p)
}

func TestSeedDecidesTheImages(t *testing.T) {
	run := func(seed uint64) (images string) {
		d := fakedisk.New(seed)
		for _, name := range []string{"f", "g", "h"} {
			check(t, write(durable(t, d, name, "aaaa"), "bbbbb", 0))
		}
		for range 20 {
			images += describe(t, d.Kill().PowerLoss(), "/")
		}
		return images
	}
	if first, again, other := run(1), run(1), run(2); first != again || first == other {
		t.Fatalf("seed 1: %s\nseed 1: %s\nseed 2: %s", first, again, other)
	}
}

func BenchmarkPowerLoss(b *testing.B) {
	d := fakedisk.New(1)
	for i := range 10 {
		check(b, write(durable(b, d, fmt.Sprint(i), strings.Repeat("a", 128)), "bbbb", 9))
	}
	for b.Loop() {
		d.PowerLoss()
	}
}
