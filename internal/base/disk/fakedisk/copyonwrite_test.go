package fakedisk_test

import (
	"errors"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestOverwritingTakesRoomUntilTheSync(t *testing.T) {
	d := fakedisk.New(1)
	d.SetCopyOnWrite(true)
	d.SetCapacity(1024)
	f, err := d.Create("f")
	if err != nil {
		t.Fatal(err)
	}
	write := func() error {
		_, err := f.WriteAt([]byte("a"), 0)
		return err
	}
	if err := errors.Join(f.Allocate(1024), write(), write(), f.Sync()); err != nil {
		t.Fatalf("the first writes to an allocated sector: %v", err)
	}
	if err := write(); !disk.IsFull(err) {
		t.Fatalf("writing over a synced sector of a full disk: %v", err)
	}
	d.SetCapacity(2048)
	if err := write(); err != nil || d.Used() != 1536 {
		t.Fatalf("with room, %d bytes are in use: %v", d.Used(), err)
	}
	if err := f.Sync(); err != nil || d.Used() != 1024 || !d.PowerLoss().CopiesOnWrite("/") {
		t.Errorf("after the sync, %d bytes are in use: %v", d.Used(), err)
	}
}
