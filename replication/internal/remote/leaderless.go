package remote

import "time"

// Batches for a replicated queue wait for its next leader, but not for ever.
// Once it has had none for leaderlessLimit they fail, and so do later ones until
// it has one again. They fail with an error and not a refusal, because a former
// leader may have logged them, and they may yet be committed.
//
// All unanswered batches fail together. So the next one is the oldest
// unanswered, and its floor tells the replicas to skip the numbers before it.
//
// Acknowledgements are kept for the next leader, so that consumers go on where
// they were. Those that follow a failed message are not: they may be of the
// original that the message was a copy of.

// leaderlessLimit covers an election after a silent failure several times over.
const leaderlessLimit = 15 * time.Second

// outage is a time for which a replicated queue has no reachable leader. The
// queue's lock guards it.
type outage struct {
	since time.Time
	// timer is set while batches wait.
	timer *time.Timer
	// settlements are the acknowledgements and rejections of failed batches.
	settlements []byte
}

// leaderlessTooLong reports whether batches are to wait no longer, and needs the lock.
func (q *Queue) leaderlessTooLong() bool {
	return q.spec.Replicated && q.route.link == nil && time.Since(q.outage.since) >= leaderlessLimit
}

// watchOutage has the unanswered parts fail in time, and needs the lock.
func (q *Queue) watchOutage() {
	if q.route.link != nil || len(q.unanswered) == 0 || q.outage.timer != nil {
		return
	}
	q.outage.timer = time.AfterFunc(leaderlessLimit-time.Since(q.outage.since), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.leaderlessTooLong() { // unless a leader came as the timer fired
			q.failLeaderless(q.unanswered...)
			q.endUnanswered(func(*part) {})
			q.signalChange()
		}
	})
}

// stop ends the watch.
func (o *outage) stop() {
	if o.timer != nil {
		o.timer.Stop()
		o.timer = nil
	}
}

// failLeaderless ends parts that can wait no longer, and needs the lock.
func (q *Queue) failLeaderless(parts ...*part) {
	err := q.unavailable()
	messageFailed := false
	for _, p := range parts {
		messageFailed = messageFailed || len(p.places) > 0
		if !messageFailed {
			q.outage.settlements = append(q.outage.settlements, p.ending...)
		} else if len(p.ending) > 0 && q.spec.SingleActive {
			q.forgetDeliveries() // or the unsettled ones would come again behind later ones, out of order
		}
		p.outcome.Finish(nil, err)
	}
}

// endOutage follows the announcement of a leader. It lists what was kept among
// the unanswered parts, which are about to be sent, and needs the lock.
func (q *Queue) endOutage() {
	q.outage.stop()
	if len(q.outage.settlements) > 0 {
		q.number(&part{queue: q, ending: q.outage.settlements, outcome: unawaited()})
		q.outage.settlements = nil
	}
}
