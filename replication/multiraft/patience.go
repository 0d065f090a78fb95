package multiraft

import (
	"context"
	"time"
)

const (
	leaderPause = 100 * time.Millisecond
	leaderLooks = 20
	// impatienceLasts follows a wait in vain, so that one group without a leader does not slow every snapshot.
	impatienceLasts = 30 * time.Second
)

// patience has a joint transfer wait for the leaders on other nodes. They find a
// node that has returned at different moments, and may have yet to be elected or to
// add its replica. Each group that came too late would store its bodies once more.
type patience struct{ gaveUp time.Time }

// await calls look until that is no longer early, or for leaderLooks pauses.
func (p *patience) await(ctx context.Context, look func() (early bool, err error)) error {
	for pauses := 0; ; pauses++ {
		early, err := look()
		if err != nil || !early || time.Since(p.gaveUp) < impatienceLasts {
			return err
		}
		if pauses == leaderLooks {
			p.gaveUp = time.Now()
			return nil
		}
		select {
		case <-time.After(leaderPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
