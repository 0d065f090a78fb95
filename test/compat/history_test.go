package compat_test

import (
	"fmt"
	"math"
	"net/url"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestHistoryHasSamplesNewestFirstAndTheirAverages(t *testing.T) {
	t.Parallel()
	admin := harness.SharedAdmin(t)
	c, queue := harness.Connect(t, harness.SharedURL(t)), harness.Name()
	c.DurableQueue(queue)
	t.Cleanup(func() { admin.Delete("queues", "/", queue) })
	c.SendText("", queue, "one", "two")
	path := "queues/%2F/" + url.PathEscape(queue)
	for _, figure := range [][2]string{{path, "messages_ready"}, {"overview", "queue_totals.messages"}, {"vhosts/%2F", "messages"}, {"nodes", "mem_used"}} {
		var d harness.Details
		harness.Eventually(t, func() error {
			d = admin.History(figure[0], figure[1])
			if len(d.Samples) < 2 || d.Samples[0].Sample < 2 {
				return fmt.Errorf("%s has the samples %v", figure, d.Samples)
			}
			return nil
		})
		var sum float64
		for i, s := range d.Samples {
			sum += float64(s.Sample)
			if i > 0 && (s.Timestamp >= d.Samples[i-1].Timestamp || s.Timestamp%5000 != 0) {
				t.Errorf("%s has the samples %v", figure, d.Samples)
			}
		}
		newest, oldest := d.Samples[0], d.Samples[len(d.Samples)-1]
		slope := 1000 * float64(newest.Sample-oldest.Sample) / float64(newest.Timestamp-oldest.Timestamp)
		if math.Abs(*d.Avg-sum/float64(len(d.Samples))) > 0.01 || math.Abs(*d.AvgRate-slope) > 0.01 {
			t.Errorf("%s has the averages %v and %v a second for %v", figure, *d.Avg, *d.AvgRate, d.Samples)
		}
	}
}
