package ledger_test

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func TestTimeIgnoresStepsOfTheWallClockUntilARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var step atomic.Int64
		var log strings.Builder
		options := ledger.Options{
			Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 64 << 10, Logger: slog.New(slog.NewTextHandler(&log, nil))},
			Clock: func() time.Time { return time.Now().Add(time.Duration(step.Load())) },
		}
		for _, next := range []time.Duration{time.Hour, -time.Hour} {
			l, err := ledger.Open("messages", options)
			if err != nil {
				t.Fatal(err)
			}
			start := options.Clock().UnixMilli()
			step.Store(int64(next))
			time.Sleep(time.Minute)
			if passed := l.Now() - start; passed != time.Minute.Milliseconds() {
				t.Errorf("%d ms passed in a minute", passed)
			}
			if err := l.Close(); err != nil {
				t.Fatal(err)
			}
		}
		if strings.Count(log.String(), "the system clock has stepped") != 2 {
			t.Errorf("the log has:\n%s", &log)
		}
	})
}
