//go:build linux && (tools || soak)

package stress

import (
	"fmt"
	"slices"
)

// arrival is a copy that reached a queue, or may have.
type arrival struct {
	copyID
	certain bool
}

// span is a count that is known to lie within bounds.
type span struct{ least, most int }

func (s *span) add(certain bool) {
	s.most++
	if certain {
		s.least++
	}
}

func (s *span) shift(least, most int) {
	s.least += least
	s.most += most
}

func (s span) has(n int) bool { return s.least <= n && n <= s.most }

func (s span) String() string {
	if s.least == s.most {
		return fmt.Sprint(s.least)
	}
	return fmt.Sprintf("%d to %d", s.least, s.most)
}

// account says how the copies left a queue.
type account struct {
	acked, rejected int
	// unseen ones reached no consumer that settled them. So many of those
	// could have expired, and so many could have overflowed.
	unseen                span
	expirable, overflowed int
}

// audit follows every copy through the first so many stages. An error names a copy
// that is missing or invented; while queues drain, a missing one may yet come.
func (f *flow) audit(stages int, killed bool) (map[*queue]account, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	published := make([][]arrival, f.Keys)
	for i := range f.messages {
		if m := &f.messages[i]; m.fate != unsent && m.fate != rolledBack {
			published[m.key] = append(published[m.key], arrival{copyID{message: i}, m.fate == confirmed})
		}
	}
	accounts := map[*queue]account{}
	var letters []arrival
	for stage, queues := range f.stages[:stages] {
		arrivals := letters
		letters = nil
		for _, q := range queues {
			if stage == 0 {
				arrivals = published[q.key]
			}
			a, died, err := f.auditQueue(q, arrivals, killed)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", q.name, err)
			}
			accounts[q] = a
			letters = append(letters, died...)
		}
	}
	return accounts, nil
}

// auditQueue returns the queue's account and its dead letters.
func (f *flow) auditQueue(q *queue, arrivals []arrival, killed bool) (a account, died []arrival, err error) {
	overflows, refuses := f.mayOverflow(q, arrivals)
	seen, certain := 0, 0
	die := func(c copyID, certain bool) {
		if !f.deadLetters(q) {
			return
		}
		c.last = q
		if c.first == nil {
			c.first = q
		}
		died = append(died, arrival{c, certain})
	}
	for _, c := range arrivals {
		m, got := &f.messages[c.message], q.got[c.copyID]
		// Dying takes a message's own expiration away.
		expires := q.TTL > 0 || q.stage == 0 && m.expiration > 0 && m.expiration < distant
		if got != unseen {
			seen++
		}
		if c.certain && !expires {
			certain++
		}
		switch {
		case got == rejected:
			a.rejected++
			die(c.copyID, true)
		case got == acked:
			a.acked++
			if killed && (expires || overflows || refuses) { // the acknowledgement may have been undone
				die(c.copyID, false)
			}
		case expires || overflows || refuses:
			arrived := c.certain || got == held
			a.unseen.add(arrived)
			if expires {
				a.expirable++
			}
			if overflows || refuses {
				a.overflowed++
			}
			die(c.copyID, arrived && !refuses)
		case c.certain || got == held:
			return a, nil, fmt.Errorf("%s is missing", f.describe(c.copyID))
		case q.stage == 0 && q.refusesWhenFull(): // it was nacked, or would have been but for a kill
			a.unseen.add(false)
			a.overflowed++
			if q.Overflow == rejectPublishDLX {
				die(c.copyID, false)
			}
		}
	}
	if seen < len(q.got) {
		return a, nil, f.findInvented(q, arrivals)
	}
	// A length limit explains no loss below it. A repeated dead letter takes room like any other.
	settled := a.acked + a.rejected
	limit := q.MaxLength
	if q.stage > 0 {
		limit -= q.duplicates
	}
	if q.MaxBytes == 0 && a.expirable == 0 && settled < min(certain, limit) {
		return a, nil, fmt.Errorf("only %d of %d copies were delivered, and the limit is %d", settled, certain, q.MaxLength)
	}
	return a, died, nil
}

// mayOverflow says whether the queue may have dropped copies that it had taken,
// and whether it may have refused some with no publisher there to be told.
func (f *flow) mayOverflow(q *queue, arrivals []arrival) (drops, refuses bool) {
	bytes := 0
	for _, c := range arrivals {
		bytes += f.messages[c.message].size
	}
	exceeded := q.MaxLength > 0 && len(arrivals) > q.MaxLength || q.MaxBytes > 0 && bytes > q.MaxBytes
	switch {
	case !exceeded:
		return false, false
	case q.Overflow == dropHead:
		return true, false
	default: // a delayed message waits for room
		return false, q.stage > 0
	}
}

func (f *flow) findInvented(q *queue, arrivals []arrival) error {
	expected := map[copyID]bool{}
	for _, c := range arrivals {
		expected[c.copyID] = true
	}
	for c := range q.got {
		if !expected[c] {
			return fmt.Errorf("%s was delivered, and had no cause to be here", f.describe(c))
		}
	}
	return nil
}

// auditTransactions requires a commit that a kill left unanswered to be whole or
// absent, in each queue that cannot lose a part of it later.
func (f *flow) auditTransactions() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if first := &f.Stages[0]; !f.Transactional || f.Expiration > 0 || first.TTL > 0 || first.limited() {
		return nil
	}
	type part struct{ burst, key int }
	parts := map[part][]int{}
	for i := range f.messages {
		if m := &f.messages[i]; m.fate == unanswered {
			p := part{m.burst, m.key}
			parts[p] = append(parts[p], i)
		}
	}
	for p, messages := range parts {
		for _, q := range f.stages[0] {
			has := func(i int) bool { return q.got[copyID{message: i}] != unseen }
			lacks := func(i int) bool { return !has(i) }
			if q.key == p.key && slices.ContainsFunc(messages, has) && slices.ContainsFunc(messages, lacks) {
				return fmt.Errorf("%s has only a part of the transaction that began with message %d", q.name, p.burst)
			}
		}
	}
	return nil
}
