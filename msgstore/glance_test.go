package msgstore

import (
	"errors"
	"os"
	"testing"
)

func TestAGlanceAtAPageThatIsGoneLeavesTheStoreRunning(t *testing.T) {
	f, _ := mappedFixture(t, fixtureSegment)
	records := f.fill(1, 1, noise)[0]
	err := f.Glance(func(r *Reader) error {
		_, err := r.Read(records[0].Location)
		noError(t, err)
		noError(t, os.Truncate(f.segmentPath(1), 0))
		_, err = r.Read(records[50].Location)
		return err
	})
	if !errors.Is(err, ErrDamaged) || f.Err() != nil {
		t.Errorf("got %v, and the store %v; want ErrDamaged, and no failure", err, f.Err())
	}
}
