package budget

import (
	"errors"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
)

func TestAFileLeavesTheRoomOfMessagesThatAreBeingStored(t *testing.T) {
	const size = 1 << 10
	s := &Spill{FS: disk.OS, Dir: t.TempDir(), TakeRoom: func(n int64) (func(), bool) { return func() {}, n <= 2*size }}
	end, ok := s.BeginStore(size, false)
	if !ok {
		t.Fatal("a message that fits was not admitted")
	}
	if _, err := s.Create(size, false); !errors.Is(err, ErrNoDisk) {
		t.Fatalf("a file took the message's room: %v", err)
	}
	end()
	f, err := s.Create(size, false)
	if err != nil {
		t.Fatal(err)
	}
	f.Discard()
}
