package multiraft

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/transport"
)

// Joint transfers
//
// # Goal
//
// A node that catches up should get and store a body once, however many groups
// share it and wherever their leaders are. A snapshot cannot do that, being of one
// group. So a leader whose group has shared bodies first awaits a joint transfer,
// which brings those of all groups that the two nodes have in common.
//
// # Steps
//
//  1. The sender offers each group with shared bodies that the peer has or is to
//     have, whether it leads that or not, with the term of its last applied entry.
//  2. The receiver takes one transfer at a time. It answers with what it lacks of each.
//     Both first wait a little for groups that have yet to hear from a leader, and the
//     sender for as long as more replicas are being added to the peer (patience.go).
//  3. The bodies follow in chunks (ledger/joint.go).
//  4. The snapshots go as ever, and send whatever is still lacked.
//
// # Invariants
//
//   - A group is taken only by a replica that follows a leader of the offered term,
//     or of a later one with no seam in between. All that the sender has applied is
//     then in that leader's log. So the receiver gets only committed facts of its own
//     history, as from a snapshot that is cut short.
//   - Nothing depends on a transfer. It may fail or leave a group out, and a snapshot
//     or Raft's entries may bring the same bodies meanwhile. It does not hold those
//     off, or under load the leaders' transfers would take turns for ever.
//
// # Example
//
// Node 3 has missed a fanout to A, led by node 1, and to B, led by node 2. Both offer
// A and B. Node 1 is first, and sends each body once. Node 2 is then told that nothing
// is lacked. The two snapshots carry only their outlines.
const (
	jointService = "joint"
	// jointChunkSize is large, since groups that have bodies in different orders share them only within a chunk.
	jointChunkSize = 4 * chunkSize
)

var errNoJointTransfer = errors.New("the node cannot take a joint transfer")

// joint is an Engine's part in joint transfers.
type joint struct {
	// lines holds a *jointLine for each peer.
	lines sync.Map
	// receiving has a token while a transfer comes in. Its holder owns patience.
	receiving chan struct{}
	patience  patience
}

// jointLine is the transfers to one peer.
type jointLine struct {
	// sending has a token while one goes out. Its holder owns patience.
	sending  chan struct{}
	patience patience
	started  atomic.Uint64
}

// jointOffer is one group's.
type jointOffer struct {
	group, term uint64
	// end follows the last body on offer.
	end uint64
}

// awaitJointTransfer returns once a transfer that began after the call has ended, if g could gain from one.
func (e *Engine) awaitJointTransfer(g *Group, to uint64) {
	// A follower without room needs the snapshot's first step, and could store no body.
	if e.room.isShort(to) {
		return
	}
	tx := e.ledger.Begin()
	shared, _ := tx.SharedStretch(g.spec.Replica)
	_, _ = tx.Commit() // it wrote nothing
	if !shared.HasMessages() || !e.allowsJointTransfers() {
		return
	}
	found, _ := e.joint.lines.LoadOrStore(to, &jointLine{sending: make(chan struct{}, 1)})
	line := found.(*jointLine)
	before := line.started.Load()
	select {
	case line.sending <- struct{}{}:
		defer func() { <-line.sending }()
	case <-e.life.Done():
		return
	}
	if !line.started.CompareAndSwap(before, before+1) {
		return
	}
	if err := e.sendJointly(to, line); err != nil {
		e.log.Debug("a joint transfer failed", "to", to, "error", err)
	}
}

func (e *Engine) allowsJointTransfers() bool { return e.allowsOrigins == nil || e.allowsOrigins() }

// offered is a group as the sender has it.
type offered struct {
	jointOffer
	stretch ledger.Stretch
	// added says that the peer's replica is new, and has yet to vote.
	added bool
}

// offersFor returns the groups for a peer, and whether any would have more once it has heard from a leader.
func (e *Engine) offersFor(to uint64) (all []offered, early bool, err error) {
	for _, l := range e.loops {
		ran := l.await(func() {
			for _, g := range l.groups {
				offer, comesEarly := g.offer()
				if (comesEarly || !offer.stretch.IsEmpty()) && g.isOrWillBeOn(to) {
					offer.added = slices.Contains(g.members.learners, to)
					all = append(all, offer)
					early = early || comesEarly
				}
			}
		})
		if !ran {
			return nil, false, e.life.Err()
		}
	}
	// This may read, and so is not for a loop.
	return slices.DeleteFunc(all, func(o offered) bool { return !o.stretch.HasMessages() }), early, nil
}

func (g *Group) offer() (o offered, early bool) {
	tx := g.engine.ledger.Begin()
	stretch, term := tx.SharedStretch(g.spec.Replica)
	more := tx.SharesUnapplied(g.spec.Replica)
	_, _ = tx.Commit() // it wrote nothing
	o = offered{jointOffer: jointOffer{group: g.id, term: term, end: stretch.To}, stretch: stretch}
	return o, more && (g.leader == 0 || term < g.term)
}

// isOrWillBeOn counts a replica that the leader has yet to add, as on a node that replaces a lost one.
func (g *Group) isOrWillBeOn(node uint64) bool {
	m := g.members
	return m.has(node) || slices.Contains(g.spec.Machine.Place(m.all(), m.size), node)
}

func (e *Engine) sendJointly(to uint64, line *jointLine) error {
	var offers []offered
	var arriving arrivals
	err := line.patience.await(e.life, func() (early bool, err error) {
		offers, early, err = e.offersFor(to)
		more := arriving.expectMore(offers)
		return early || more, err
	})
	if err != nil || len(offers) < 2 { // one group has none to share with
		return err
	}
	e.mu.Lock()
	address := e.addresses[to]
	e.mu.Unlock()
	conn, _, err := e.node.Dial(e.life, address, jointService, to)
	if err != nil {
		return err
	}
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	defer context.AfterFunc(e.life, pipe.Close)()

	var encoded []byte
	for _, offer := range offers {
		encoded = varint.Append(encoded, offer.group, offer.term, offer.end)
	}
	pipe.Send(kindOffer, encoded)
	wants, err := expect(pipe, kindWant)
	if err != nil {
		return err
	}
	stretches := make([]ledger.Stretch, len(offers))
	for i := range offers {
		stretches[i] = offers[i].stretch
		stretches[i].From = wants.Uint()
	}
	if wants.Failed() {
		return errSnapshotOrder
	}
	// Reading is what notices a receiver that has gone silent.
	ended := make(chan error, 1)
	e.running.Go(func() {
		_, err := expect(pipe, kindEnd)
		ended <- err
	})
	sender := e.ledger.SendJointly(stretches)
	for {
		head, rest, err := sender.Next(jointChunkSize)
		if err != nil {
			return err
		}
		if len(head) == 0 {
			pipe.Send(kindEnd)
			return <-ended
		}
		pipe.SendShared(kindChunk, head, rest)
		if err := pipe.AwaitRoom(); err != nil {
			return err
		}
	}
}

func (e *Engine) serveJoint(conn net.Conn, peer transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.CloseAfterSend()
	if err := e.receiveJointly(pipe); err != nil {
		e.log.Debug("a joint transfer failed", "from", peer.Name, "error", err)
	}
}

func (e *Engine) receiveJointly(pipe *transport.Pipe) error {
	in, err := expect(pipe, kindOffer)
	if err != nil {
		return err
	}
	offers, ok := readOffers(in)
	if !ok {
		return errSnapshotOrder
	}
	select {
	case e.joint.receiving <- struct{}{}:
		defer func() { <-e.joint.receiving }()
	case <-pipe.Done():
		return net.ErrClosed
	case <-e.life.Done():
		return e.life.Err()
	}
	var stretches []ledger.Stretch
	err = e.joint.patience.await(e.life, func() (early bool, err error) {
		stretches, early, err = e.wantsOf(offers)
		return early, err
	})
	if err != nil {
		return err
	}
	if e.room.isShort(e.id) || !e.allowsJointTransfers() {
		return errNoJointTransfer
	}
	var wants []byte
	for _, s := range stretches {
		wants = varint.Append(wants, s.From)
	}
	pipe.Send(kindWant, wants)
	receiver := e.ledger.ReceiveJointly(stretches)
	for {
		kind, chunk, err := pipe.Receive()
		switch {
		case err != nil:
		case kind == kindEnd:
			pipe.Send(kindEnd)
			return nil
		case kind != kindChunk:
			err = errSnapshotOrder
		default:
			err = receiver.Receive(chunk)
		}
		if err != nil {
			return err
		}
	}
}

// readOffers refuses a group that comes twice, whose two stretches would not be in order.
func readOffers(in *varint.Reader) (offers []jointOffer, ok bool) {
	seen := map[uint64]bool{}
	for len(in.Rest()) > 0 {
		var offer jointOffer
		offer.group = in.Uint()
		offer.term = in.Uint()
		offer.end = in.Uint()
		if in.Failed() || seen[offer.group] || isUrgent(offer.group) {
			return nil, false
		}
		seen[offer.group] = true
		offers = append(offers, offer)
	}
	return offers, true
}

// wantsOf returns a stretch for each offer, and whether any is empty only because it comes early.
func (e *Engine) wantsOf(offers []jointOffer) (stretches []ledger.Stretch, early bool, err error) {
	stretches = make([]ledger.Stretch, len(offers))
	for _, l := range e.loops {
		ran := l.await(func() {
			for i, offer := range offers {
				if e.loopOf(offer.group) == l {
					var comesEarly bool
					stretches[i], comesEarly = l.wantOf(offer)
					early = early || comesEarly
				}
			}
		})
		if !ran {
			return nil, false, e.life.Err()
		}
	}
	return stretches, early, nil
}

func (l *loop) wantOf(offer jointOffer) (stretch ledger.Stretch, early bool) {
	nothing := ledger.Stretch{From: offer.end, To: offer.end}
	g := l.groups[offer.group]
	if g == nil || g.abstaining {
		return nothing, true
	}
	tx := l.ledger.Begin()
	lacked := tx.LackedStretch(g.spec.Replica, offer.end)
	_, _ = tx.Commit() // it wrote nothing
	status := g.node.BasicStatus()
	switch {
	case lacked.IsEmpty(), g.receiving, status.Lead == l.id:
		return nothing, false
	case status.Lead == 0, status.GetTerm() < offer.term:
		return nothing, true
	case !inheritsFrom(status.GetTerm(), offer.term):
		return nothing, false
	}
	return lacked, false
}

// inheritsFrom reports whether the leader of a term has all that was committed up to an earlier one.
// Raft sees to that unless a seam lies between them, which takes the term past a multiple of seamGap.
func inheritsFrom(term, earlier uint64) bool {
	return earlier <= term && earlier/seamGap == term/seamGap
}
