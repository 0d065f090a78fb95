//go:build linux && (tools || soak)

package stress

import (
	"fmt"
	"sync/atomic"
	"time"
)

const (
	bystanderPace = 10 * time.Millisecond
	// bystanderBacklog gives its consumer work for as long as its publisher is blocked.
	bystanderBacklog = 3000
)

// bystander is a modest application that shares the node with the drawn workload.
type bystander struct {
	flow      *flow
	publisher *publisher
	consumed  atomic.Int64
}

func newBystander(r *run, id int, d dice) *bystander {
	f := newFlow(id, flowShape{
		Keys: 1, Messages: 10 * bystanderBacklog, Publishers: 1, MinSize: minMessageSize, MaxSize: 64,
		Stages: []stageShape{{Width: 1, Habit: steady, Connections: 1, Prefetch: 1}},
	}, d)
	p := &publisher{run: r, flow: f}
	p.nextBurst = func() int {
		if p.next == 0 {
			return bystanderBacklog
		}
		r.sleep(bystanderPace)
		if r.ending.Err() != nil {
			return 0
		}
		return 1
	}
	return &bystander{flow: f, publisher: p}
}

// startBystander returns once it is connected and has its backlog.
func (r *run) startBystander() {
	b := r.bystander
	r.clients.Go(b.publisher.work)
	r.startConsumers(b.flow, func() { b.consumed.Add(1) })
	r.awaitBystander("at the start")
}

// awaitBystander waits until its consumer has been served anew, and its publisher
// too unless that has been told that it is blocked. Two steps each make sure that
// one began after the call.
func (r *run) awaitBystander(when string) {
	b := r.bystander
	consumed, answered := b.consumed.Load(), b.publisher.answered.Load()
	r.await("the bystander is not served "+when, nil, func() error {
		if now := b.consumed.Load(); now < consumed+2 && (now == 0 || now < b.publisher.answered.Load()) {
			return fmt.Errorf("its consumer has had %d of %d messages", now, b.publisher.answered.Load())
		}
		if b.publisher.answered.Load() < answered+2 && b.publisher.blocked() == "" && !b.publisher.done.Load() {
			return fmt.Errorf("its publisher has no confirm for message %d, and no word that it is blocked", b.publisher.answered.Load())
		}
		return nil
	})
}
