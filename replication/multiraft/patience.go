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

// calmLooks is how many looks in a row must find no further replica added.
const calmLooks = 2

// arrivals follows the replicas that an operator adds to one node. Nothing
// announces them, so after one has come, others may be on their way.
type arrivals struct{ most, calm int }

// expectMore takes the offers of one look, and reports whether another look may find more.
func (a *arrivals) expectMore(offers []offered) bool {
	added := 0
	for _, offer := range offers {
		if offer.added {
			added++
		}
	}
	a.calm++
	if added > a.most {
		a.most = added
		a.calm = 0
	}
	return added > 0 && a.calm < calmLooks
}
