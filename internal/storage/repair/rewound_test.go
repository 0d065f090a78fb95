package repair

import (
	"fmt"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/qindex"
)

// purgeAndRewind purges queue 1 into its past, and queues again every so many messages of that.
func purgeAndRewind(t *testing.T, l *ledger.Ledger, every int) {
	q := l.Queue(1, true)
	_, _, err := l.PurgeNoting(q, leaving.Note{At: 1, Why: leaving.Purged})
	succeed(t, err)
	var items []ledger.Item
	seen := 0
	q.Lock()
	err = q.EachKept(ledger.FirstKey, q.KeptEnds(), func(*qindex.Departure) bool { return true }, func(item *ledger.Item, _ *qindex.Departure) bool {
		if seen++; seen%every == 0 {
			items = append(items, *item)
		}
		return true
	})
	q.Unlock()
	succeed(t, err)
	_, _, err = l.Rewind(q, items, func() bool { return true })
	succeed(t, err)
	succeed(t, l.Store().Sync())
}

func TestRepairKeepsRewoundMessagesAndNotThePast(t *testing.T) {
	for checkpointAfter := range 3 {
		t.Run(fmt.Sprint("checkpoint after rewind ", checkpointAfter), func(t *testing.T) {
			d := fakedisk.New(1)
			l, err := openSmall(d)
			succeed(t, err)
			publishRange(t, l, 0, 60, true)
			for i, every := range []int{2, 3, 0} {
				if i == checkpointAfter {
					succeed(t, l.Store().Checkpoint())
					succeed(t, l.Store().Collect())
				}
				if every > 0 {
					purgeAndRewind(t, l, every)
				}
			}
			want := numbersQueued(t, l)
			slices.Sort(want)
			d = d.Kill()
			plan, err := repairOn(d)
			succeed(t, err)
			l, err = openSmall(d)
			succeed(t, err)
			if got := numbersQueued(t, l); len(want) != 20 || !slices.Equal(got, want) || *plan.Queues[1] != (Outlook{Kept: 20}) {
				t.Errorf("planned %+v, and kept %v of %v", plan.Queues[1], got, want)
			}
		})
	}
}

func TestRepairCountsTheLossOfMessagesThatWereRewoundAfterTheCheckpoint(t *testing.T) {
	d := fakedisk.New(1)
	l, err := openSmall(d)
	succeed(t, err)
	publishRange(t, l, 0, 200, true)
	publishRange(t, l, 200, 210, false)
	_, _, err = l.PurgeNoting(l.Queue(1, true), leaving.Note{At: 1, Why: leaving.Purged})
	succeed(t, err)
	succeed(t, l.Store().Checkpoint())
	purgeAndRewind(t, l, 2)
	d = d.Kill()
	succeed(t, d.Remove(repairDir+"/segments/000000000001.seg"))
	plan, err := repairOn(d)
	succeed(t, err)
	if outlook := plan.Queues[1]; outlook.Lost == 0 || outlook.Kept+outlook.Lost != 100 {
		t.Errorf("planned %+v for 100 persistent messages", outlook)
	}
}

func TestRepairWithoutACheckpointKeepsWhatMayHaveBeenRewound(t *testing.T) {
	d := fakedisk.New(1)
	l, err := openSmall(d)
	succeed(t, err)
	publishRange(t, l, 0, 10, true)
	purgeAndRewind(t, l, 2)
	succeed(t, l.Close())
	succeed(t, d.Remove(repairDir+"/checkpoint.0"))
	succeed(t, d.Remove(repairDir+"/checkpoint.1"))
	plan, err := repairOn(d)
	succeed(t, err)
	if outlook := plan.Queues[1]; outlook.Kept != 10 || outlook.Doubtful != 10 {
		t.Errorf("planned %+v", outlook)
	}
}
