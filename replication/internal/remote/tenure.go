package remote

import (
	"cmp"
	"sync"
	"time"
)

// A replicated queue with a single active consumer promises order: whoever gets
// a message has got all the unsettled ones before it. This file keeps that
// promise when connections between nodes end and leaders change.
//
// When a connection ends, the leader parks that node's attachment for a grace
// period: its consumers keep their places and their deliveries, and get no more.
// The node's next connection takes the attachment over, so a reset changes
// nothing. After that period the deliveries go back to the queue, and a standby
// starts from the first of them. A new leader has parked nothing, so it waits
// only for the nodes that are connected to it.
//
// A node that returns later must not get its deliveries back if any consumer has
// been served since. Nor may its acknowledgements count: if the standby has been
// through messages 0 to 9 again, removing 10 to 99 would leave it with a gap.
//
// Tenures tell which is the case. A tenure is a numbered run of deliveries in which
// no node lost its deliveries or its active consumer. After such a loss the next
// delivery begins a new one. The leader tells the nodes that are
// attached, and logs it for later leaders. A node names the last tenure that it
// was told when it attaches, and one that has missed a tenure is evicted: its
// active consumer is cancelled, and its settlements are ignored until it says
// that it has forgotten what it held.
//
// Deliveries do not wait for the log. If the entry is lost with the leader, two
// nodes may both pass for current. Then the Backend grants only the first claim,
// and the other node is evicted.

// gracePeriod is how long a single active consumer outlasts its node's connection.
const gracePeriod = 3 * time.Second

// Tenure names a run of deliveries from a queue with a single active consumer,
// during which no node's deliveries were handed to another.
type Tenure struct {
	// Term is that of the leader that began it, and Number counts that leader's from 1.
	Term, Number uint64
}

// next goes on counting within a term, since a leader can resign and lead again in the same one.
func (t Tenure) next(term uint64) Tenure {
	if t.Term != term {
		return Tenure{Term: term, Number: 1}
	}
	return Tenure{Term: term, Number: t.Number + 1}
}

func (t Tenure) before(other Tenure) bool {
	return cmp.Or(cmp.Compare(t.Term, other.Term), cmp.Compare(t.Number, other.Number)) < 0
}

// tenureState is what an Offer knows about who may go on as the active consumer.
type tenureState struct {
	mu     sync.Mutex
	tenure Tenure
	// over says that the next delivery begins a tenure, since an absent node
	// may believe that it has the active consumer.
	over   bool
	parked map[uint64]*parking // by node
}

// parking is an attachment that has no session. Whoever takes it out of parked owns it.
type parking struct {
	attachment *attachment
	resumed    chan struct{}
}

// newTenureState returns nil unless the queue is replicated and has a single active consumer.
func newTenureState(backend Backend) *tenureState {
	tenure, singleActive := backend.Tenure()
	if !singleActive {
		return nil
	}
	return &tenureState{tenure: tenure, over: true, parked: map[uint64]*parking{}}
}

// isCurrent reports whether nobody has been served in the place of a node that
// was last told this tenure. Release 0.1 names none, and is believed only until
// this leader has delivered again.
func (s *tenureState) isCurrent(told *Tenure) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if told == nil {
		return s.over
	}
	return !told.before(s.tenure)
}

// endTenure comes before a node loses its deliveries or its active consumer.
func (s *tenureState) endTenure() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.over = true
}

// beforeDelivery begins a tenure if one is due. It needs the session's lock.
func (a *attachment) beforeDelivery() {
	s := a.tenures
	if s == nil {
		return
	}
	s.mu.Lock()
	begins := s.over
	if begins {
		s.tenure = s.tenure.next(a.term)
		s.over = false
		a.backend.BeginTenure(s.tenure)
	}
	s.mu.Unlock()
	a.tellTenure()
	if begins {
		a.tellTenureToAll()
	}
}

// tellTenure needs the session's lock.
func (a *attachment) tellTenure() {
	s := a.tenures
	if s == nil {
		return
	}
	s.mu.Lock()
	tenure := s.tenure
	s.mu.Unlock()
	if tenure != a.toldTenure {
		a.toldTenure = tenure
		a.session.Load().tell(update{Queue: a.queueID, OfferID: a.offerID, Tenure: &tenure})
	}
}

// tellTenureToAll is for the nodes that hold deliveries without being active:
// those of cancelled consumers, and of moves. A node that has yet to attach is
// not told, since it would take its stale deliveries for current.
func (o *Offer) tellTenureToAll() {
	o.server.mu.Lock()
	defer o.server.mu.Unlock()
	for session := range o.server.sessions {
		session.post(func() {
			if a := session.attachments[o]; a != nil {
				a.tellTenure()
			}
		})
	}
}

// park keeps a suspended attachment for the grace period, and then releases it.
func (a *attachment) park(node uint64) {
	s := a.tenures
	p := &parking{attachment: a, resumed: make(chan struct{})}
	s.mu.Lock()
	earlier := s.parked[node]
	if earlier == nil {
		s.parked[node] = p
	}
	s.mu.Unlock()
	if earlier != nil { // its node used the queue without attaching
		a.release()
		return
	}
	a.server.running.Go(func() {
		select {
		case <-p.resumed:
			return
		case <-time.After(gracePeriod):
		case <-a.server.closing:
		}
		// The lock is kept until the release is complete, so that a node that
		// returns just now finds its deliveries either parked or free to claim.
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.parked[node] == p {
			delete(s.parked, node)
			s.over = s.over || a.isBeingServed()
			a.endConsumers()
		}
	})
}

// unpark returns a node's parked attachment, or nil.
func (s *tenureState) unpark(node uint64) *attachment {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.parked[node]
	if p == nil {
		return nil
	}
	delete(s.parked, node)
	close(p.resumed)
	return p.attachment
}
