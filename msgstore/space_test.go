package msgstore

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
)

func TestRoomThatWasTakenIsNotGivenTwice(t *testing.T) {
	f := fakeFixture(t)
	f.fake().SetCapacity(f.fake().Used() + 10*fixtureSegment)
	release, ok := f.TakeRoom(6 * fixtureSegment)
	if _, again := f.TakeRoom(6 * fixtureSegment); !ok || again {
		t.Fatalf("of two requests for most of the disk, the first got %v and the second %v", ok, again)
	}
	reserve := func() error {
		w := f.Lock()
		defer w.Unlock()
		return w.Reserve(6 * fixtureSegment)
	}
	if err := reserve(); !disk.IsFull(err) {
		t.Fatalf("the log asked for the same room, and got %v", err)
	}
	release()
	release()
	if _, ok := f.TakeRoom(11 * fixtureSegment); ok {
		t.Fatal("releasing twice made room that the disk does not have")
	}
	noError(t, reserve())
}
