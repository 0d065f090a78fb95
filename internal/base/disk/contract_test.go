package disk_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// onBoth runs a test on an empty directory of the real disk and of the fake.
func onBoth(t *testing.T, test func(t *testing.T, d disk.FS, dir string)) {
	t.Run("os", func(t *testing.T) { test(t, disk.OS, t.TempDir()) })
	t.Run("fake", func(t *testing.T) {
		d := fakedisk.New(1)
		check(t, d.MkdirAll("/data"))
		test(t, d, "/data")
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, d disk.FS, path, content string) disk.File {
	t.Helper()
	f, err := d.Create(path)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	write(t, f, content, 0)
	return f
}

func write(t *testing.T, f disk.File, text string, offset int64) {
	t.Helper()
	n, err := f.WriteAt([]byte(text), offset)
	if err != nil || n != len(text) {
		t.Fatalf("wrote %d of %d bytes: %v", n, len(text), err)
	}
}

func wantContent(t *testing.T, d disk.FS, path, want string) {
	t.Helper()
	got, err := disk.ReadFile(d, path)
	if err != nil || string(got) != want {
		t.Fatalf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func wantEntries(t *testing.T, d disk.FS, dir string, want ...disk.Entry) {
	t.Helper()
	got, err := d.List(dir)
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s lists %v (%v), want %v", dir, got, err, want)
	}
}

func zeros(n int) string { return strings.Repeat("\x00", n) }

func TestWritesAndSizes(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		path := dir + "/f"
		f := create(t, d, path, "head")
		write(t, f, "across", 1021)
		wantContent(t, d, path, "head"+zeros(1017)+"across")

		buf := make([]byte, 10)
		if n, err := f.ReadAt(buf, 1024); string(buf[:n]) != "oss" || !errors.Is(err, io.EOF) {
			t.Fatalf("read at the end: %q, %v", buf[:n], err)
		}
		if n, err := f.ReadAt(buf, 5000); n != 0 || !errors.Is(err, io.EOF) {
			t.Fatalf("read past the end: %d, %v", n, err)
		}

		check(t, f.Truncate(2))
		check(t, f.Allocate(2000))
		check(t, f.Allocate(10))
		check(t, f.Sync())
		wantContent(t, d, path, "he"+zeros(1998))
		if size, err := f.Size(); size != 2000 || err != nil {
			t.Fatalf("size %d, %v", size, err)
		}
	})
}

func TestOpenModes(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		path := dir + "/f"
		for i, want := range []string{"x", "xx"} {
			f, err := d.Edit(path)
			check(t, err)
			write(t, f, "x", int64(i))
			check(t, f.Close())
			wantContent(t, d, path, want)
		}
		f, err := d.Open(path)
		check(t, err)
		if _, err := f.WriteAt([]byte("y"), 0); err == nil {
			t.Error("wrote through a read-only file")
		}
		check(t, f.Close())
		if err := f.Sync(); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("sync after close: %v", err)
		}
		create(t, d, path, "")
		wantContent(t, d, path, "")
	})
}

func TestMissingPathsAreNamed(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		gone := dir + "/gone"
		second := func(_ any, err error) error { return err }
		for op, err := range map[string]error{
			"open":    second(d.Open(gone)),
			"create":  second(d.Create(gone + "/f")),
			"edit":    second(d.Edit(gone + "/f")),
			"scratch": second(d.Scratch(gone)),
			"lock":    second(d.Lock(gone + "/f")),
			"list":    second(d.List(gone)),
			"free":    second(d.Free(gone)),
			"read":    second(disk.ReadFile(d, gone)),
			"write":   disk.WriteFile(d, gone+"/f", nil),
			"remove":  d.Remove(gone),
			"rename":  d.Rename(gone, gone+"2"),
			"syncdir": d.SyncDir(gone),
		} {
			if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), gone) {
				t.Errorf("%s: %v", op, err)
			}
		}
	})
}

func TestDirectories(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		check(t, d.MkdirAll(dir+"/a/b"))
		check(t, d.MkdirAll(dir+"/a/b"))
		create(t, d, dir+"/z", "old")
		create(t, d, dir+"/a/b/f", "newer")
		check(t, d.Rename(dir+"/a", dir+"/c"))
		if err := d.Remove(dir + "/c/b"); err == nil {
			t.Error("removed a directory that holds a file")
		}
		check(t, d.Rename(dir+"/c/b/f", dir+"/z"))
		check(t, d.Remove(dir+"/c/b"))
		check(t, d.SyncDir(dir))
		wantEntries(t, d, dir, disk.Entry{Name: "c", IsDir: true}, disk.Entry{Name: "z", Size: 5})
		wantEntries(t, d, dir+"/c")
		for _, path := range []string{dir + "/z", dir + "/z/below"} {
			if err := d.MkdirAll(path); err == nil || !strings.Contains(err.Error(), path+": not a directory") {
				t.Errorf("directory over a file: %v", err)
			}
		}
		if free, err := d.Free(dir); free <= 0 || err != nil {
			t.Errorf("free space %d, %v", free, err)
		}
	})
}

func TestScratchHasNoName(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		f, err := d.Scratch(dir)
		check(t, err)
		defer f.Close()
		write(t, f, "spill", 0)
		got := make([]byte, 5)
		if _, err := f.ReadAt(got, 0); err != nil || string(got) != "spill" {
			t.Fatalf("read %q, %v", got, err)
		}
		wantEntries(t, d, dir)
	})
}

func TestMappingFollowsWritesAndOutlivesTheFile(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		f := create(t, d, dir+"/f", "before")
		empty, err := f.Map(0)
		check(t, err)
		empty.Prefetch(0, 1)
		check(t, empty.Close())

		check(t, f.Allocate(8192))
		m, err := f.Map(8192)
		check(t, err)
		write(t, f, "after, and beyond", 8187)
		check(t, f.Close())
		check(t, d.Remove(dir+"/f"))
		for _, r := range [][2]int64{{0, 8192}, {5000, math.MaxInt64}, {-10, 5}, {-10, 50}, {9000, 1}, {1, -1}} {
			m.Prefetch(r[0], r[1])
		}
		if want := "before" + zeros(8181) + "after"; !bytes.Equal(m.Bytes(), []byte(want)) {
			t.Errorf("mapping holds %q", m.Bytes())
		}
		check(t, m.Close())
	})
}

func TestLockIsExclusive(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		path := dir + "/LOCK"
		for range 2 {
			held, err := d.Lock(path)
			check(t, err)
			if _, err := d.Lock(path); !errors.Is(err, disk.ErrLocked) || !strings.Contains(err.Error(), path) {
				t.Fatalf("second lock: %v", err)
			}
			check(t, held.Close())
		}
	})
}

func TestWriteFileReplaces(t *testing.T) {
	onBoth(t, func(t *testing.T, d disk.FS, dir string) {
		create(t, d, dir+"/f.tmp", "left by a crash")
		for _, content := range []string{"first", "", "2nd"} {
			check(t, disk.WriteFile(d, dir+"/f", []byte(content)))
			wantContent(t, d, dir+"/f", content)
		}
		wantEntries(t, d, dir, disk.Entry{Name: "f", Size: 3})
	})
}
