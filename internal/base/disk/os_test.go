package disk

import (
	"bytes"
	"errors"
	"os"
	"testing"
)

func TestWhatIsCreatedIsPrivate(t *testing.T) {
	dir := t.TempDir() + "/a/b"
	if err := errors.Join(OS.MkdirAll(dir), WriteFile(OS, dir+"/f", nil)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]os.FileMode{dir + "/..": 0o700, dir: 0o700, dir + "/f": 0o600} {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", path, got, want)
		}
	}
}

func TestFillZerosKeepsWhatIsThere(t *testing.T) {
	path := t.TempDir() + "/f"
	f, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	want := make([]byte, 2<<20+17)
	_, err = f.Write(want[:copy(want, "kept")])
	if err := errors.Join(err, osFile{f}.fillZeros(int64(len(want))), osFile{f}.fillZeros(1)); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes (%v), want \"kept\" and zeros up to %d", len(got), err, len(want))
	}
}
