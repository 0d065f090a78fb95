package cluster_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// stored returns a number from the storage API.
func (o operator) stored(field string) float64 {
	o.t.Helper()
	n, err := strconv.ParseFloat(o.rows(field, "store")[0], 64)
	check(o.t, err)
	return n
}

func (o operator) storesAtMost(bytes float64, fields ...string) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		for _, field := range fields {
			if got := o.stored(field); got > bytes {
				return fmt.Errorf("%s is %.0f, want at most %.0f", field, got, bytes)
			}
		}
		return nil
	})
}

func TestThePastTakesDiskOnlyOnceAndGivesItBack(t *testing.T) {
	t.Parallel()
	const count, size = 400, 10_000
	const total = 2 * count * size
	node := harness.Start(t, "--segment-size", "256KiB")
	o := operate(t, node)
	keepAll(o, harness.Object{"rewind-window": 3_600_000})
	for _, kind := range undoneTypes {
		declareOn(t, node, "kept-"+kind, kind, nil)
		sendNumbered(connect(t, node), "kept-"+kind, 0, count, size)
		o.ctl(0, "delete_messages kept-"+kind, "400 deleted")
	}
	o.sees("800 8e+06", "messages_kept message_bytes_kept", "store")
	o.ctl(0, "store_status", "kept for a rewind or an undo", "0 messages, 0 B ready, 0 B unacknowledged; 400 more kept")

	written := o.stored("written_bytes")
	for _, kind := range undoneTypes {
		o.ctl(0, "rewind kept-"+kind+" --to 1h", "Done: 400 rewound")
		wantNumbered(t, connect(t, node), "kept-"+kind, 0, count)
	}
	if more := o.stored("written_bytes") - written; more > total/50 {
		t.Errorf("rewinding and consuming %d bytes wrote %.0f", total, more)
	}

	keepAll(o, harness.Object{"rewind-window": 3_600_000, "rewind-max-bytes": total / 8})
	o.storesAtMost(total/4, "message_bytes_kept")
	o.storesAtMost(total/2, "file_bytes")
	for _, kind := range undoneTypes { // the oldest have gone
		k := keeper{operator: o, name: "kept-" + kind}
		if past := k.browse("--past", "--truncate=3", "--limit=1000"); len(past) < count/8 || past[len(past)-1].Payload != "end" {
			t.Errorf("%s keeps %d messages", kind, len(past))
		}
	}

	keepAll(o, harness.Object{"rewind-window": 100})
	o.storesAtMost(0, "messages_kept")
	o.storesAtMost(total/8, "file_bytes")
	o.ctl(0, "rewind kept-quorum --to 1h", "Done: 0 rewound", "Nothing is kept at present. The queue's rewind-window is 100ms")
}
