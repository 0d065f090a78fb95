package msgstore

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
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

func TestKeptRoomIsGivenInAnAlarmAndLeavesTheLogASegment(t *testing.T) {
	options := manualOn(fakedisk.New(1))
	options.KeepFree = 100 * fixtureSegment
	f := openFixture(t, "/store", options)
	f.fake().SetCapacity(f.fake().Used() + 50*fixtureSegment)
	if _, ok := f.TakeRoom(1); ok {
		t.Fatal("there is no alarm")
	}
	granted := 0
	for granted < 100 {
		if _, ok := f.TakeKeptRoom(fixtureSegment / 2); !ok {
			break
		}
		granted++
	}
	if granted == 0 {
		t.Fatal("no room was given")
	}
	noError(t, f.tryReserve(fixtureSegment/2))
}
