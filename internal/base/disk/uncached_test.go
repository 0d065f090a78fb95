package disk_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
)

func TestUncachedReadsNeedNoAlignment(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	content := make([]byte, 600<<10+123)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	if err := disk.WriteFile(disk.OS, path, content); err != nil {
		t.Fatal(err)
	}
	f, err := disk.Uncached(disk.OS).Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	size := len(content)
	for _, r := range [][2]int{{0, size}, {1, 1}, {4095, 2}, {40, 300 << 10}, {size - 5, 5}, {size - 5, 6}, {size, 1}, {size + 9000, 1}} {
		got := make([]byte, r[1])
		n, err := f.ReadAt(got, int64(r[0]))
		want := content[min(r[0], size):min(r[0]+r[1], size)]
		if short := len(want) < r[1]; !bytes.Equal(got[:n], want) || short != errors.Is(err, io.EOF) || !short && err != nil {
			t.Errorf("reading %d bytes at %d gave %d, %v", r[1], r[0], n, err)
		}
	}
}
