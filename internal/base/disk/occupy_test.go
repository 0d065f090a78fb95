package disk

import (
	"bytes"
	"compress/flate"
	"path/filepath"
	"testing"
)

func TestNoiseTakesItsRoomOnADiskThatCompresses(t *testing.T) {
	const size = 1<<20 + 4096
	path := filepath.Join(t.TempDir(), "f")
	f, err := OS.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	if err := fillWithNoise(f, size); err != nil {
		t.Fatal(err)
	}
	content, err := ReadFile(OS, path)
	if err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed) // the level is valid, and a buffer takes all
	_, _ = w.Write(content)
	_ = w.Close()
	if len(content) != size || packed.Len() < size {
		t.Errorf("%d bytes compress to %d, want %d of each", len(content), packed.Len(), size)
	}
}
