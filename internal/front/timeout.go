package front

import "time"

// This file times out unacknowledged deliveries. A list has one timer, set for
// the earliest deadline that it knows of. Settling leaves the timer alone, so it
// mostly fires for nothing, and the list is then searched for the next deadline.

var clockStart = time.Now()

// clock tells the time in a form that is small and monotonic.
func clock() time.Duration { return time.Since(clockStart) }

// checkTimeoutsAt brings the timer forward to at. It needs the lock.
func (u *Unacked[S]) checkTimeoutsAt(at time.Duration) {
	if u.timerAt != 0 && u.timerAt <= at {
		return
	}
	u.timerAt = at
	wait := at - clock()
	if u.timer != nil {
		u.timer.Reset(wait)
		return
	}
	u.timer = time.AfterFunc(wait, func() { u.conn.Interrupt(u.checkTimeouts) })
}

func (u *Unacked[S]) checkTimeouts() {
	if timeout := u.findOverdue(); timeout != 0 {
		u.hooks.TimedOut(timeout)
	}
}

// findOverdue returns the timeout that some delivery has passed, or zero. It sets
// the timer for the others.
func (u *Unacked[S]) findOverdue() (passed time.Duration) {
	now := clock()
	u.mu.Lock()
	defer u.mu.Unlock()
	var none S
	var next time.Duration
	for _, d := range u.deliveries[u.first:] {
		if d.Source == none {
			continue
		}
		timeout := d.Source.Timeout()
		deadline := d.sentAt + timeout
		switch {
		case timeout <= 0:
		case deadline <= now:
			passed = timeout
		case next == 0 || deadline < next:
			next = deadline
		}
	}
	u.timerAt = 0
	if next != 0 {
		u.checkTimeoutsAt(next)
	}
	return passed
}
