//go:build linux && (tools || soak)

package stress

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// What a drained broker may keep on its disk: its reserve, the spares and the
// segment being written; and the definitions and checkpoints of thousands of queues.
const (
	keptSegments = 5
	keptBytes    = 24 << 20
)

// workingSpace is what it needs beyond that to take more messages: the default
// limit on free space with its two segments, and room for a large write.
const workingSpace = 110 << 20

func (r *run) keptSpace() int64 { return int64(keptSegments*r.shape.SegmentSize + keptBytes) }

// finish waits for the drain to end, and checks what it leaves.
func (r *run) finish() {
	progress := func() int64 { return r.sent() + r.received.Load() }
	if r.filled && !r.canEndBesideBallast() {
		r.await("consumers are not served on a full disk", progress, r.auditFirstStages)
		r.logf("emptying the disk")
		harness.Check(r.t, os.Remove(r.ballast()))
		r.ballastSize = 0
	}
	r.await("publishers do not finish", progress, func() error {
		for _, p := range r.publishers {
			if !p.done.Load() {
				return fmt.Errorf("one of %s has had %d answers, and is blocked by %q", p.flow.name, p.answered.Load(), p.blocked())
			}
		}
		return nil
	})
	r.httpClients.Wait()
	r.awaitBystander("after the workload")
	r.end()
	r.await("the drain does not end", func() int64 { return progress() + r.bystander.consumed.Load() }, r.drained)
	r.logf("drained, with %d copies received", r.received.Load())
	r.await("the drained node does not recover", nil, r.recovered)

	// The audit comes last once more, for whatever was delivered late.
	harness.Check(r.t, r.drained())
	r.stop()
	if cause := context.Cause(r.ctx); !errors.Is(cause, context.Canceled) {
		r.t.Fatal(cause)
	}
	r.broker.Stop()
}

// canEndBesideBallast is false if dead letters or delayed messages may be all that the broker
// holds. Those are copied before anyone can consume them, and the ballast took the room for that.
func (r *run) canEndBesideBallast() bool {
	forwards := slices.ContainsFunc(r.shape.Flows, func(f flowShape) bool { return f.Delay > 0 || len(f.Stages) > 1 })
	return !forwards && diskCap-r.ballastSize >= r.keptSpace()+workingSpace
}

// auditFirstStages asks only for messages that need no further write to be delivered.
func (r *run) auditFirstStages() error {
	for _, f := range r.flows[:len(r.shape.Flows)] {
		if f.Delay > 0 {
			continue
		}
		if _, err := f.audit(1, r.killed.Load()); err != nil {
			return err
		}
	}
	return nil
}

// drained returns nil once every queue is empty and every copy is accounted for.
func (r *run) drained() error {
	if !r.bystander.publisher.done.Load() {
		return fmt.Errorf("the bystander's publisher has no confirm, and is blocked by %q", r.bystander.publisher.blocked())
	}
	var listed []listedQueue
	if err := r.getJSON("/api/queues?columns=name,messages,messages_ready,messages_dropped", &listed); err != nil {
		return err
	}
	dropped := map[string]map[string]int{}
	for _, q := range listed {
		dropped[q.Name] = q.Dropped
		if q.Messages != 0 {
			return fmt.Errorf("%s holds %d messages, of which %d are ready", q.Name, q.Messages, q.Ready)
		}
	}
	killed := r.killed.Load()
	for _, f := range r.flows {
		accounts, err := f.audit(len(f.stages), killed)
		if err == nil {
			err = f.auditTransactions()
		}
		if err == nil && !killed { // the broker's counts start anew with its process
			err = f.compareDrops(accounts, dropped)
		}
		if err != nil {
			return err
		}
	}
	return r.compareDropMetrics(dropped)
}

// recovered returns nil once no alarm is left and the disk has been given back.
func (r *run) recovered() error {
	if _, err := r.get("/api/health/checks/local-alarms"); err != nil {
		return err
	}
	var store struct{ References int64 }
	if err := r.getJSON("/api/store", &store); err != nil {
		return err
	}
	if store.References != 0 {
		return fmt.Errorf("the store has %d references", store.References)
	}
	_, used, err := r.diskSpace()
	if err != nil {
		return err
	}
	used -= r.ballastSize
	if used > r.keptSpace() {
		return fmt.Errorf("it keeps %d MiB of the disk, and %d would do", used>>20, r.keptSpace()>>20)
	}
	return nil
}
