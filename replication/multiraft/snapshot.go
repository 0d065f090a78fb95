package multiraft

import (
	"context"
	"errors"
	"net"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	snapshotService = "snapshot"
	// maxSnapshots is how many a node sends at a time in one snapshotClass.
	maxSnapshots = 4
	chunkSize    = 1 << 20
)

// The steps of a snapshot, in order.
const (
	// kindOffer opens it, with the group's id and Raft's message. That has the
	// ledger's outline, which describes the replica without its bodies.
	kindOffer = iota + 1
	// kindWant answers with the first sequence number that the follower lacks.
	kindWant
	// kindChunk holds bodies, or whatever else the state machine sends.
	kindChunk
	// kindEnd is answered in kind once Raft has the message.
	kindEnd
)

var (
	errSnapshotOrder = errors.New("the peer left the snapshot protocol")
	errUnfitToSend   = errors.New("the replica was dropped or damaged, or no longer leads")
)

func outlineOf(m *pb.Message) []byte {
	data := varint.NewReader(m.GetSnapshot().GetData())
	data.Uint()
	return data.Rest()
}

// snapshotClass is the snapshots that wait for each other. A slow peer holds up
// no other peer's, and other groups do not hold up the control group.
type snapshotClass struct {
	to     uint64
	urgent bool
}

// snapshotSlots returns the semaphore that a group's snapshots to a peer wait for.
func (e *Engine) snapshotSlots(g *Group, to uint64) chan struct{} {
	class := snapshotClass{to: to, urgent: isUrgent(g.id)}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.snapshots[class] == nil {
		e.snapshots[class] = make(chan struct{}, maxSnapshots)
	}
	return e.snapshots[class]
}

func (e *Engine) sendSnapshot(g *Group, m *pb.Message) {
	if !isUrgent(g.id) {
		e.pauseIfFull(m.GetTo())
		e.awaitJointTransfer(g, m.GetTo())
	}
	slots := e.snapshotSlots(g, m.GetTo())
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-e.life.Done():
		return
	}
	status := raft.SnapshotFinish
	if err := e.streamSnapshot(g, m); err != nil {
		g.log.Debug("a snapshot failed", "to", m.GetTo(), "error", err)
		status = raft.SnapshotFailure
	}
	g.do(func() {
		g.node.ReportSnapshot(m.GetTo(), status)
		g.wake()
	})
}

func (e *Engine) streamSnapshot(g *Group, m *pb.Message) error {
	if g.spec.Replica.Damaged() {
		return errUnfitToSend
	}
	e.mu.Lock()
	address := e.addresses[m.GetTo()]
	e.mu.Unlock()
	conn, _, err := e.node.Dial(e.life, address, snapshotService, m.GetTo())
	if err != nil {
		return err
	}
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	defer context.AfterFunc(e.life, pipe.Close)()

	offer, err := proto.MarshalOptions{}.MarshalAppend(varint.Append(nil, g.id), m)
	if err != nil {
		return err
	}
	pipe.Send(kindOffer, offer)
	want, err := expect(pipe, kindWant)
	if err != nil {
		return err
	}
	at := snapshotCursor{next: want.Uint(), end: ledger.OutlineEnd(outlineOf(m))}
	at.plain = e.allowsOrigins != nil && !e.allowsOrigins()
	// Reading is what notices a follower that has gone silent.
	ended := make(chan error, 1)
	e.running.Go(func() {
		_, err := expect(pipe, kindEnd)
		ended <- err
	})
	var chunk []byte
	for !at.done {
		chunk, err = g.state.send(chunk[:0], &at)
		mending, damaged := errors.AsType[*ledger.MendingError](err)
		if err != nil && !damaged {
			return err
		}
		// The follower would take what is missing here for removed.
		if g.closed.Load() || g.spec.Replica.Damaged() {
			return errUnfitToSend
		}
		if len(chunk) > 0 {
			pipe.Send(kindChunk, chunk)
		}
		err = pipe.AwaitRoom()
		if err == nil && damaged {
			err = e.pauseSnapshot(g, m.GetTo(), pipe, mending.Done)
		}
		if err != nil {
			return err
		}
	}
	pipe.Send(kindEnd)
	return <-ended
}

// pauseSnapshot waits for a damaged body to be mended. That may take long, so
// other groups get its slot meanwhile.
func (e *Engine) pauseSnapshot(g *Group, to uint64, pipe *transport.Pipe, mended <-chan struct{}) error {
	slots := e.snapshotSlots(g, to)
	<-slots
	defer func() { slots <- struct{}{} }() // every holder gives its slot back, even at Close
	for {
		changed := g.Changed()
		// The follower takes one snapshot at a time, so a deposed leader must let go of it.
		if g.closed.Load() || g.Status().Leader != e.id {
			return errUnfitToSend
		}
		select {
		case <-mended:
			return nil
		case <-pipe.Done():
			return net.ErrClosed
		case <-changed:
		}
	}
}

func expect(pipe *transport.Pipe, want uint8) (*varint.Reader, error) {
	kind, payload, err := pipe.Receive()
	if err == nil && kind != want {
		err = errSnapshotOrder
	}
	return new(varint.NewReader(payload)), err
}

func (e *Engine) receiveSnapshot(conn net.Conn, peer transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.CloseAfterSend()
	if err := e.takeSnapshot(pipe, peer.ID); err != nil {
		e.log.Debug("a snapshot failed", "from", peer.Name, "error", err)
	}
}

func (e *Engine) takeSnapshot(pipe *transport.Pipe, from uint64) error {
	offer, err := expect(pipe, kindOffer)
	if err != nil {
		return err
	}
	id := offer.Uint()
	l := e.loopOf(id)
	m := new(pb.Message)
	if err := e.decode(m, offer.Rest(), from); err != nil {
		return err
	} else if m.GetType() != pb.MsgSnap {
		return errSnapshotOrder
	}
	var g *Group
	ran := l.await(func() {
		if open := l.groups[id]; open != nil && !open.abstaining && !open.receiving {
			g = open
			g.receiving = true
		}
	})
	if !ran || g == nil {
		return errors.New("the group is not ready for it")
	}
	defer g.do(func() {
		g.receiving = false
		g.quiet.notify()
	})

	next, err := e.ledger.Prune(g.spec.Replica, outlineOf(m))
	if err != nil {
		return err
	}
	pipe.Send(kindWant, varint.Append(nil, next))
	at := snapshotCursor{next: next}
	for {
		kind, chunk, err := pipe.Receive()
		switch {
		case err != nil:
		case kind == kindEnd:
			if err := e.prunePast(g, outlineOf(m)); err != nil {
				return err
			}
			g.do(func() { l.step(id, m) })
			pipe.Send(kindEnd)
			return nil
		case kind != kindChunk:
			err = errSnapshotOrder
		default:
			err = g.state.receive(chunk, &at)
		}
		if err != nil {
			return err
		}
	}
}

// prunePast sorts out the bodies that the leader only keeps. Installing would too, but on the loop.
func (e *Engine) prunePast(g *Group, outline []byte) (err error) {
	if ledger.OutlineHasPast(outline) {
		_, err = e.ledger.Prune(g.spec.Replica, outline)
	}
	return err
}

// SendOriginsIf makes snapshots hold only what release 0.1 can read while allowed
// returns false. It must be called before the engine has a group.
func (e *Engine) SendOriginsIf(allowed func() bool) { e.allowsOrigins = allowed }
