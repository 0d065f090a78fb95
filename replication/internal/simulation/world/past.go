//go:build simulation

package world

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A client cannot know when a message left its queue, only from when on it may have.
// So the model says where each message must be, and browsing says where it is. A
// rewind is then judged by the views before and after it.

// clockError is by how much the broker's milliseconds may differ from a moment.
const clockError = 2 * time.Millisecond

// pastModel is what must hold of a queue with a window. world.mu guards it.
type pastModel struct {
	history *history
	queue   string
	window  time.Duration
	fates   map[*message]*fate
	// purgingSince is when a purge began that may still be under way, or zero.
	purgingSince moment
	// unsure says that a request has failed since the last view, and may yet take effect.
	unsure bool
}

// fate is what has been done to a message since it was last known to be queued.
type fate struct {
	// removed is the first moment at which a client may have removed it, or zero.
	removed moment
	// causes has a bit for each way in which that may have been.
	causes uint
	// rewound is when the last rewind of it began, of those known, or zero.
	rewound moment
}

// A view is a queue and its past at one moment, between began and ended.
type view struct {
	began, ended moment
	queued, past listing
}

// A listing is what browsing shows, in order.
type listing struct {
	messages []*message
	found    map[*message]*queue.Found
}

func (l *listing) has(m *message) bool { return l.found[m] != nil }

// rewindRun is one rewind.
type rewindRun struct {
	request broker.MoveRequest
	began   moment
}

func (r *rewindRun) String() string {
	request := &r.request
	return fmt.Sprintf("since %d, why %v, purge %d, header %q, to %q",
		request.Past.Since%1e6, request.Past.Why, request.Past.Purge%1e6, request.Filter.Header, request.Destination)
}

func (p *pastModel) fateOf(m *message) *fate {
	if p.fates[m] == nil {
		p.fates[m] = new(fate)
	}
	return p.fates[m]
}

func (p *pastModel) remove(m *message, at moment, why leaving.Why) {
	f := p.fateOf(m)
	f.removed = cmp.Or(f.removed, at)
	f.causes |= 1 << why
}

// settling notes a consumer's verdict, and returns it.
func (p *pastModel) settling(d *delivery, v verdict) verdict {
	switch v {
	case ack:
		p.remove(d.message, p.history.now(), leaving.Acknowledged)
	case reject:
		p.remove(d.message, p.history.now(), leaving.Rejected)
	case keep, requeue:
	}
	return v
}

// mayHaveLeft returns the earliest moment at which m may have left, or zero if it must be queued.
func (p *pastModel) mayHaveLeft(m *message) moment {
	f := p.fateOf(m)
	if m.wait == 0 {
		return f.removed
	}
	expired := max(m.sent, f.rewound) + m.wait - clockError
	return min(expired, cmp.Or(f.removed, expired))
}

// mustKeep reports whether a message that left no earlier than some moment is still within the window at another.
func (p *pastModel) mustKeep(left, at moment) bool {
	harm := &p.history.harm
	wasKept := harm.upgraded != 0 && harm.upgraded < left
	return wasKept && at < left+p.window-clockError && !harm.mayHaveGivenWay(left)
}

// isDamaged reports whether any copy of a message has rotted.
func (p *pastModel) isDamaged(m *message) bool { return p.history.world.messages[m.id].damaged }

// isExcused reports whether m may be nowhere, for a reason that has nothing to do with the window.
func (p *pastModel) isExcused(m *message) bool {
	excuse := p.history.excuseFor(m)
	return m.outcome != confirmed || excuse != "" && excuse != leftItsQueue || !p.history.replicated && p.isDamaged(m)
}

const leftItsQueue = "it was purged, rejected or expired"

// expectPast lets messages go that nobody has acknowledged, and requires the flag on those that come back.
// refusesAlone is for the messages that are sent to this queue and no other.
func (p *pastModel) expectPast(refusesAlone func(*message) bool) {
	h := p.history
	refusesShared := h.mayRefuse
	h.mayRefuse = func(m *message) bool { return refusesShared(m) || refusesAlone != nil && refusesAlone(m) }
	excuse := h.excuse
	h.excuse = func(m *message) (reason string) {
		if excuse != nil {
			reason = excuse(m)
		}
		if reason == "" && !h.replicated && p.isDamaged(m) {
			reason = rotted
		}
		if reason == "" && p.mayHaveLeft(m) != 0 {
			reason = leftItsQueue
		}
		return reason
	}
	h.checkDelivery = func(m *message, d *delivery) error {
		if p.fateOf(m).rewound != 0 && !d.redelivered && !p.isExcused(m) {
			return errors.New("was rewound, and is not flagged as redelivered")
		}
		return nil
	}
}

// purging runs a purge, which may take any message that is sent before its fate is known.
func (r *rewinder) purging(purge func() error) error {
	r.locked(func() { r.purgingSince = cmp.Or(r.purgingSince, r.now()) })
	err := purge()
	r.locked(func() { r.unsure = r.unsure || err != nil })
	return err
}

// look returns a view that is as new as a message which it first has confirmed through the same node.
func (r *rewinder) look(n *node) (v *view, err error) {
	v = &view{began: r.now()}
	if err := r.fence(n); err != nil {
		return nil, err
	}
	// Messages expire meanwhile. If the past is the same before and after, none has gone unseen.
	v.past, err = r.browse(n, r.queue, new(queue.Past))
	for stable := false; err == nil && !stable; {
		earlier := v.past
		if v.queued, err = r.browse(n, r.queue, nil); err != nil {
			break
		}
		v.past, err = r.browse(n, r.queue, new(queue.Past))
		stable = !slices.ContainsFunc(v.past.messages, func(m *message) bool { return !earlier.has(m) || earlier.found[m].ID != v.past.found[m].ID })
	}
	if err != nil {
		return nil, err
	}
	v.ended = r.now()
	r.locked(func() { r.checkView(v) })
	return v, nil
}

func (r *rewinder) fence(n *node) error {
	var unsure bool
	r.locked(func() { unsure = r.unsure })
	if unsure { // a request that has timed out may still be on its way
		r.await("the cluster to recover", r.whole)
	}
	s := r.connectWith(n, "/", &wire.ConfirmSelect{})
	if s == nil || s.node != n {
		return errDown
	}
	defer s.close()
	m := r.newMessage(r.history, "", r.queue)
	s.publish(m)
	s.awaitConfirms()
	var err error
	r.locked(func() {
		if m.outcome != confirmed {
			err = fmt.Errorf("a message was %s", m.outcome)
		}
	})
	return err
}

func (r *rewinder) browse(n *node, name string, past *queue.Past) (l listing, err error) {
	all, err := asUser(n, func(s *broker.Session) (all []queue.Found, err error) {
		request := broker.BrowseRequest{Past: past, Limit: 300, BodyLimit: queue.Unlimited}
		for {
			page, err := s.Browse(name, request)
			all = append(all, page.Messages...)
			request.Cursor = page.Next
			if page.Next == "" {
				return all, err
			}
		}
	})
	if err != nil && !hasNoPast(err) {
		return l, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	l.found = map[*message]*queue.Found{}
	for i := range all {
		m := r.messageOf(all[i].Body)
		if m == nil {
			r.fail("%s shows a body that nobody sent: %.40x", name, all[i].Body)
		}
		m = m.twinIn(r.history)
		if l.has(m) {
			m.violated("is twice in %s (in its past: %v)", name, past != nil)
		}
		l.messages = append(l.messages, m)
		l.found[m] = &all[i]
	}
	return l, nil
}

// hasNoPast reports whether a request was refused since the queue keeps nothing, which the checks then take at its word.
func hasNoPast(err error) bool {
	return err != nil && strings.Contains(err.Error(), "keeps no messages that have left")
}

func (p *pastModel) violated(m *message, format string, args ...any) {
	h := p.history
	h.violate(h.subject, h.now(), "%v, with the fate %+v in %s, %s", m, *p.fateOf(m), p.queue, fmt.Sprintf(format, args...))
}

// checkView requires each message to be in one place, and in the one where it belongs.
func (p *pastModel) checkView(v *view) {
	for _, m := range p.history.messages {
		if p.purgingSince != 0 && m.sent != 0 {
			p.remove(m, max(p.purgingSince, m.sent), leaving.Purged)
		}
		if m.answered == 0 || m.answered > v.began || p.isExcused(m) {
			continue
		}
		left := p.mayHaveLeft(m)
		hasLeft := left != 0 && left < v.ended
		switch {
		case v.queued.has(m) && v.past.has(m):
			p.violated(m, "is both queued and in the past")
		case v.queued.has(m), p.isDamaged(m): // which a view passes over until it is mended
		case !hasLeft:
			p.violated(m, "is lost: it is not queued")
		case v.past.has(m):
			p.checkCause(m, v.past.found[m].Left.Why)
		case p.mustKeep(left, v.ended):
			p.violated(m, "is lost: it is not in the past, and cannot have left before %.3f", left.Seconds())
		}
	}
	p.purgingSince = 0
	p.unsure = false
}

func (p *pastModel) checkCause(m *message, why leaving.Why) {
	if p.fateOf(m).causes&(1<<why) == 0 && (why != leaving.Expired || m.wait == 0) {
		p.violated(m, "is said to have left as %v", why)
	}
}

// selects tells whether a rewind surely takes a message of the past, and whether it possibly does.
func (p *pastModel) selects(run *rewindRun, m *message, why leaving.Why) (surely, possibly bool) {
	request := &run.request
	hasHeader := isOdd(m) && len(p.history.world.messages[m.id].properties.Headers) > 0
	if request.Filter.Header != "" && !hasHeader || request.Past.Why != nil && *request.Past.Why != why {
		return false, false
	}
	if request.Past.Since == 0 {
		return true, true
	}
	since := time.UnixMilli(request.Past.Since).Sub(p.history.start)
	hasArrivalTime := p.history.harm.upgraded != 0 && p.history.harm.upgraded < m.sent
	return m.sent > since+clockError, m.answered == 0 || m.answered > since-clockError || !hasArrivalTime
}

// checkSelection requires that of the past, all that a rewind was asked for has come, in order, and nothing else.
func (p *pastModel) checkSelection(before, after *view, arrived listing, run *rewindRun, mayBeElsewhere func(*message) bool) {
	var previous *message
	for _, m := range before.past.messages {
		if p.isExcused(m) {
			continue
		}
		surely, possibly := p.selects(run, m, before.past.found[m].Left.Why)
		wasKept := after.past.has(m) || p.mustKeep(p.mayHaveLeft(m), after.ended)
		switch found := arrived.found[m]; {
		case found == nil && surely && wasKept && !mayBeElsewhere(m) && !p.isDamaged(m):
			p.violated(m, "was left out of the rewind at %.3f", run.began.Seconds())
		case found == nil:
		case !p.history.replicated && found.ID == before.past.found[m].ID && run.request.Destination == "":
			// A crash has undone its removal.
		case !possibly:
			p.violated(m, "was not asked for by the rewind at %.3f", run.began.Seconds())
		case !found.Redelivered:
			p.violated(m, "is not flagged after the rewind at %.3f", run.began.Seconds())
		case previous != nil && arrived.found[previous].Position > found.Position:
			p.violated(m, "overtook %v in the rewind at %.3f", previous, run.began.Seconds())
		default:
			previous = m
			p.history.counts["rewind: messages checked in their new place"]++
		}
	}
}

func (p *pastModel) checkRewind(before, after *view, run *rewindRun) {
	leftAgain := func(m *message) bool {
		wasDelivered := len(m.deliveries) > 0 && m.deliveries[len(m.deliveries)-1].at > run.began
		hasOldNumber := after.past.has(m) && after.past.found[m].ID == before.past.found[m].ID
		return (wasDelivered || m.wait != 0 && run.began+m.wait < after.ended+clockError) && !hasOldNumber
	}
	p.checkSelection(before, after, after.queued, run, leftAgain)
	for _, m := range before.past.messages {
		wasDelivered := len(m.deliveries) > 0 && m.deliveries[len(m.deliveries)-1].at > run.began
		if after.queued.has(m) && after.queued.found[m].ID != before.past.found[m].ID && !wasDelivered {
			p.noteRewound(m, run.began)
		}
	}
	p.history.counts["rewind: rewinds in place"]++
}

// noteRewound makes a message owed again, whatever was done to it under its old number.
func (p *pastModel) noteRewound(m *message, began moment) {
	*p.fateOf(m) = fate{rewound: began}
	m.acked = 0
}

func (p *pastModel) checkCopies(before, after *view, copies listing, run *rewindRun) {
	mayHaveExpired := func(m *message) bool { return m.wait != 0 }
	p.checkSelection(before, after, copies, run, mayHaveExpired)
	p.history.counts["rewind: rewinds into another queue"]++
}

// checkUndo requires all that was surely queued before a purge to be queued again, in its order.
func (p *pastModel) checkUndo(before, after *view, began moment) {
	var previous *message
	for _, m := range before.queued.messages {
		onlyPurged := p.fateOf(m).causes == 1<<leaving.Purged && m.wait == 0 && !before.queued.found[m].Unacked
		if !onlyPurged || p.isExcused(m) || p.isDamaged(m) {
			continue
		}
		found := after.queued.found[m]
		switch {
		case found == nil && !p.history.harm.mayHaveGivenWay(began):
			p.violated(m, "was left out when the purge at %.3f was undone", began.Seconds())
		case found == nil, found.ID == before.queued.found[m].ID:
		case previous != nil && after.queued.found[previous].Position > found.Position:
			p.violated(m, "overtook %v when the purge at %.3f was undone", previous, began.Seconds())
		default:
			previous = m
			p.noteRewound(m, began)
		}
	}
}
