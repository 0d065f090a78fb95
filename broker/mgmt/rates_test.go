package mgmt

import (
	"fmt"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func TestSamplesReadTheQueuesThatChangedAndFewOthers(t *testing.T) {
	const queues = 2000
	r := newRig(t)
	var all []meta.Object
	for i := range queues {
		all = append(all, durableQueue("/", fmt.Sprint("q", i)))
	}
	r.define(all...)
	want := func(name string, messages int64) {
		t.Helper()
		if got := r.rates.take().depths.get(r.broker.Queue("/", name).Definition().ID); got.Messages != messages {
			t.Errorf("the sample has %d messages in %s, want %d", got.Messages, name, messages)
		}
	}
	for i := range 3 {
		name := fmt.Sprint("q", i)
		r.publishTo(name, 2)
		want(name, 2)
		r.want(204, "DELETE /api/queues/%2F/"+name+"/contents", "")
		want(name, 0)
	}
	read := 0
	r.rates.changed.Take(func(*broker.Queue, bool) { read++ }, func(string, string) {})
	if read > queues/10 {
		t.Errorf("an idle sample reads %d of %d queues", read, queues)
	}
}
