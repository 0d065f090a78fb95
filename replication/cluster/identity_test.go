package cluster

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestUnchangedIdentityNeedsNoRoom(t *testing.T) {
	files := fakedisk.New(1)
	c := &Cluster{config: Config{FS: files, IdentityFile: "membership"}}
	id := identity{Name: "a", ID: 1}
	if err := c.saveIdentity(id); err != nil {
		t.Fatal(err)
	}
	files.SetCapacity(files.Used())
	if err := c.saveIdentity(id); err != nil {
		t.Errorf("the same identity: %v", err)
	}
	id.ID++
	if err := c.saveIdentity(id); !disk.IsFull(err) {
		t.Errorf("another identity: %v", err)
	}
}
