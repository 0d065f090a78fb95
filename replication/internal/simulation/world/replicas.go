//go:build simulation

package world

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// definitionsGroup is the id of the definitions' Raft group.
const definitionsGroup = 0

// onEach fails unless check passes inside every node.
func (w *world) onEach(check func(*node) error) error {
	for _, n := range w.members() {
		if _, err := inspect(n, time.After(patience), func() (struct{}, error) { return struct{}{}, check(n) }); err != nil {
			return fmt.Errorf("%s: %w", n.name, err)
		}
	}
	return nil
}

func (w *world) quorumQueues() []meta.Queue {
	return slices.DeleteFunc(w.queues(), func(def meta.Queue) bool { return def.Type != broker.QuorumType })
}

// queue returns the queue that has def's name or, if def is deleted and kept for an undo, that one.
func (n *node) queue(def meta.Queue) *broker.Queue {
	named := n.broker.Queue(def.VHost, def.Name)
	for _, deleted := range n.broker.DeletedQueues() {
		if deleted.Queue.Definition().ID == def.ID {
			return deleted.Queue
		}
	}
	return cmp.Or(n.broker.Queue(def.VHost, def.Name), named) // an undo or a deletion may have come in between
}

// placement is empty unless the node has this very queue.
func (n *node) placement(def meta.Queue) queue.Placement {
	if q := n.queue(def); q != nil && q.Definition().ID == def.ID && q.Remote() != nil {
		return q.Remote().Placement()
	}
	return queue.Placement{}
}

// whole fails unless all nodes serve and see each other, and every group has a leader and all its voters.
func (w *world) whole() error {
	return w.onEach(func(n *node) error {
		if alarm := n.broker.Alarm(); alarm != nil {
			return errors.New(alarm.Reason())
		}
		members := n.broker.Cluster().Nodes()
		if len(members) != w.mix.nodes || slices.ContainsFunc(members, func(m broker.Node) bool { return !m.Running }) {
			return fmt.Errorf("the members are %+v", members)
		}
		membership := varint.NewReader(n.progress(n.stored(definitionsGroup)).Membership)
		membership.Uint() // the size that the group wants
		if voters := membership.Uint(); voters != uint64(w.mix.nodes) {
			return fmt.Errorf("the definitions have %d voters", voters)
		}
		for _, def := range w.quorumQueues() {
			size, _ := wire.Int(def.Arguments["x-quorum-initial-group-size"])
			p := n.placement(def)
			unfit := slices.ContainsFunc(p.Replicas, func(r queue.Replica) bool { return !r.Voter || !r.Online })
			if p.Leader == "" || len(p.Replicas) != cmp.Or(int(size), 3) || unfit {
				return fmt.Errorf("%s is placed as %+v", def.Name, p)
			}
			if q := n.stored(def.ID); q != nil && n.ledger.Replica(q).Damaged() {
				return fmt.Errorf("the replica of %s is damaged", def.Name)
			}
		}
		return nil
	})
}

// stored returns nil if the ledger has no such queue.
func (n *node) stored(id uint64) *ledger.Queue {
	for _, q := range n.ledger.Queues() {
		if q.ID() == id {
			return q
		}
	}
	return nil
}

func (n *node) progress(q *ledger.Queue) raftlog.Progress {
	if q == nil {
		return raftlog.Progress{}
	}
	replica := n.ledger.Replica(q)
	tx := n.ledger.Begin()
	defer func() { _, _ = tx.Commit() }() // it wrote nothing
	return tx.Progress(replica)
}

// A copyID names a message in a queue, on all its replicas.
type copyID struct{ queue, seq uint64 }

// eachStored visits a queue's messages, and then those of its past with why they left.
// One that has rotted here has no body: reading it would have it mended.
func (n *node) eachStored(q *ledger.Queue, visit func(item *ledger.Item, m *envelope.Envelope, left string)) error {
	if q == nil {
		return nil
	}
	var items []ledger.Item
	causes := map[uint64]string{}
	q.Lock()
	err := q.Each(0, func(item *ledger.Item, _ bool) bool {
		items = append(items, *item)
		return true
	})
	all := func(*qindex.Departure) bool { return true }
	err = errors.Join(err, q.EachKept(0, q.KeptEnds(), all, func(item *ledger.Item, d *qindex.Departure) bool {
		items = append(items, *item)
		causes[item.Seq] = fmt.Sprint(d.Why, d.Until)
		return true
	}))
	q.Unlock()
	return errors.Join(err, n.ledger.Store().View(func(reader *msgstore.Reader) error {
		var origins ledger.Origins
		for i := range items {
			var m envelope.Envelope
			var rot rot
			n.locked(func() { rot = n.harm.rotten[copyID{queue: q.ID(), seq: items[i].Seq}] })
			if rot.node != n.name {
				if _, err := q.Look(reader, &items[i], &m, &origins); err != nil {
					return err
				}
			}
			visit(&items[i], &m, causes[items[i].Seq])
		}
		return nil
	}))
}

// checksumOf covers what every replica must have alike of a message.
func checksumOf(m *envelope.Envelope) uint32 {
	return crc32.ChecksumIEEE(append(m.AppendHead(nil), m.Body...))
}

// replicaState is what all replicas of a group must agree on.
type replicaState struct {
	applied    uint64
	membership string
	messages   string
}

func (n *node) replicaState(id uint64) (replicaState, error) {
	return inspect(n, time.After(patience), func() (replicaState, error) {
		q := n.stored(id)
		progress := n.progress(q)
		var messages []byte
		err := n.eachStored(q, func(item *ledger.Item, m *envelope.Envelope, left string) {
			sum := checksumOf(m)
			if m.Body == nil {
				n.locked(func() { sum = n.harm.rotten[copyID{queue: id, seq: item.Seq}].sum })
			}
			messages = fmt.Appendf(messages, " %d:%08x%s", item.Seq, sum, left)
		})
		return replicaState{
			applied:    progress.Applied,
			membership: fmt.Sprintf("%d", progress.Membership),
			messages:   string(messages),
		}, err
	})
}

// holders returns the nodes with a replica of a queue.
func (w *world) holders(def meta.Queue) (holders []*node) {
	for _, n := range w.members() {
		p, _ := inspect(n, time.After(time.Millisecond), func() (queue.Placement, error) { return n.placement(def), nil })
		for _, r := range p.Replicas {
			holders = append(holders, w.member(r.Node))
		}
		if holders != nil {
			break
		}
	}
	return holders
}

func agree(name string, id uint64, holders []*node) error {
	if len(holders) == 0 {
		return fmt.Errorf("%s has no replica", name)
	}
	first, err := holders[0].replicaState(id)
	for _, n := range holders[1:] {
		other, failure := n.replicaState(id)
		if err != nil || failure != nil || other != first {
			first.messages, other.messages = fromFirstDifference(first.messages, other.messages)
			return errors.Join(err, failure, fmt.Errorf("%s is %.300s on %s, and %.300s on %s", name, fmt.Sprint(first), holders[0].name, fmt.Sprint(other), n.name))
		}
	}
	return nil
}

// fromFirstDifference drops the words with which both texts begin.
func fromFirstDifference(a, b string) (string, string) {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	same = max(strings.LastIndex(a[:same], " "), 0)
	return a[same:], b[same:]
}

func (w *world) definitionsAgree() error {
	nodes := w.members()
	if err := agree("the log of the definitions", definitionsGroup, nodes); err != nil {
		return err
	}
	var first []byte
	for _, n := range nodes {
		snapshot, err := inspect(n, time.After(patience), func() ([]byte, error) {
			_, data := n.storage.Snapshot()
			return data, nil
		})
		if err != nil || first != nil && !bytes.Equal(first, snapshot) {
			return errors.Join(err, fmt.Errorf("the definitions of %s and %s differ", nodes[0].name, n.name))
		}
		first = snapshot
	}
	return nil
}

// backUp lets messages gather in the queues, and then suspends all clients until release is called.
func (a *actor) backUp() (release func()) {
	a.consumers.suspended.Store(true)
	time.Sleep(time.Second)
	a.producers.suspended.Store(true)
	return func() {
		a.producers.suspended.Store(false)
		a.consumers.suspended.Store(false)
	}
}

// compareReplicas waits for full recovery, and compares the replicas while they hold messages.
func (a *actor) compareReplicas() {
	a.await("all replicas to vote", a.whole)
	defer a.backUp()()
	a.await("the definitions to agree", a.definitionsAgree)
	for _, def := range a.quorumQueues() {
		a.await("the replicas to agree", func() error {
			if !slices.ContainsFunc(a.queues(), func(now meta.Queue) bool { return now.ID == def.ID }) {
				return nil
			}
			return agree(def.Name, def.ID, a.holders(def))
		})
		a.count("comparisons of replicas", 1)
	}
	a.await("all replicas to vote", a.whole)
}

// status asks the serving node.
func (n *node) status(def meta.Queue) (queue.Status, error) {
	switch q := n.queue(def); {
	case q == nil:
		return queue.Status{}, fmt.Errorf("there is no queue %s", def.Name)
	case q.Remote() != nil:
		return q.Remote().CurrentStatus()
	default:
		return q.Status(), nil
	}
}

func (w *world) empty() error {
	return w.onEach(func(n *node) error {
		for _, def := range w.queues() {
			if def.Arguments["x-expires"] != nil { // asking would put that off
				continue
			}
			if status, err := n.status(def); err != nil || status.Ready != 0 || status.Unacked != 0 {
				return errors.Join(err, fmt.Errorf("%s is %+v", def.Name, status))
			}
		}
		return nil
	})
}

func (w *world) unreferenced() error {
	return w.onEach(func(n *node) error {
		for _, segment := range n.ledger.Store().Segments() {
			if segment.Refs != 0 || segment.ReferencedBytes != 0 {
				return fmt.Errorf("a segment is %+v", segment)
			}
		}
		return nil
	})
}
