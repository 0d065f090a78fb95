//go:build simulation

package world

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// A storedCopy is a message in one node's log.
type storedCopy struct {
	id   copyID
	sum  uint32
	m    *message
	path string
	// offset is within the body or, if that is shared, within the record that refers to it.
	offset int64
	// sharedAt is where a shared body is, or zero.
	sharedAt msgstore.Address
	def      meta.Queue
}

// intactCopies lists a queue's messages on a node, but for those that GC has packed or that are damaged anywhere.
func (n *node) intactCopies(def meta.Queue) (copies []storedCopy, err error) {
	id := def.ID
	paths := map[uint64]string{}
	for _, segment := range n.ledger.Store().Segments() {
		if !segment.Packed && !segment.Locked {
			paths[segment.First] = messagesDir + "/segments/" + segment.FileName()
		}
	}
	err = n.eachStored(n.stored(id), func(item *ledger.Item, m *envelope.Envelope, _ string) {
		address := msgstore.Address(item.Addr)
		c := storedCopy{id: copyID{queue: id, seq: item.Seq}, sum: checksumOf(m), path: paths[address.Segment()], offset: address.Offset() + int64(item.Size) - 5}
		c.def = def
		if m.Body != nil {
			c.sharedAt = n.sharedAt(item)
		}
		if c.sharedAt != 0 {
			c.offset = address.Offset() + recordHeaderSize
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		c.m = n.messageOf(m.Body)
		_, rotten := n.harm.rotten[c.id]
		if c.m != nil && c.m.damaged && subjectOf(def.Name) == rewinding { // it may have had another number then
			rotten = true
		}
		if !rotten && c.m != nil && c.path != "" {
			copies = append(copies, c)
		}
	})
	return copies, err
}

const recordHeaderSize = 16

func (n *node) sharedAt(item *ledger.Item) (at msgstore.Address) {
	_ = n.ledger.Store().View(func(r *msgstore.Reader) error { // one that has left meanwhile is not damaged anyway
		record, err := r.Read(msgstore.Location{Addr: msgstore.Address(item.Addr), Size: item.Size})
		if err == nil {
			at = record.SharedAt()
		}
		return err
	})
	return at
}

// sharers returns the copies of all queues on a node that have one body.
func (n *node) sharers(body msgstore.Address) (all []storedCopy, err error) {
	for _, def := range n.queues() {
		copies, err := n.intactCopies(def)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(copies, func(c storedCopy) bool { return c.sharedAt != body })...)
	}
	return all, nil
}

// rot flips a bit in a stored message, for one queue or for all that share its body. No
// message rots twice, so with one lost disk at a time, one of three copies stays intact.
func (a *actor) rot(n *node, def meta.Queue) {
	draw := a.random.Int()
	hitsBody := !a.oneIn(3)
	hit, err := inspect(n, nil, func() ([]storedCopy, error) {
		copies, err := n.intactCopies(def)
		if len(copies) == 0 {
			return nil, err
		}
		c := copies[draw%len(copies)]
		hit := []storedCopy{c}
		n.locked(func() { hitsBody = hitsBody && !c.m.damaged })
		if c.sharedAt != 0 && hitsBody {
			c.offset = c.sharedAt.Offset() + recordHeaderSize
			if hit, err = n.sharers(c.sharedAt); err != nil || len(hit) == 0 {
				return nil, err
			}
		}
		return hit, n.storage.disk.FlipBit(c.path, c.offset, 0)
	})
	if err != nil || len(hit) == 0 { // GC or a consumer was quicker
		return
	}
	a.note("message %d of %s rots on %s, for %d queues", hit[0].m.id, def.Name, n.name, len(hit))
	a.count("bits flipped", 1)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range hit {
		a.harm.rotten[c.id] = rot{node: n.name, sum: c.sum}
		c.m.damaged = true
		for _, m := range append([]*message{c.m}, c.m.twins...) {
			isOnlyCopy := c.def.Home != "" && (len(c.m.twins) == 0 || m.key == c.def.Name)
			m.rotten = m.rotten || isOnlyCopy
		}
	}
}

// backlog makes the cluster whole, suspends the clients, and returns a quorum queue with messages if there is one.
func (a *actor) backlog() (def meta.Queue, release func()) {
	a.compareReplicas()
	a.fork(serviceSubject).publishSome(a.probes, "/", serviceSubject)
	release = a.backUp()
	a.sleep(2 * time.Second) // so that a checkpoint may cover them, or not
	defs := a.quorumQueues()
	a.random.Shuffle(len(defs), func(i, j int) {
		defs[i], defs[j] = defs[j], defs[i]
	})
	n := a.anyNode()
	i := slices.IndexFunc(defs, func(def meta.Queue) bool {
		ready, _ := inspect(n, nil, func() (int64, error) {
			status, err := n.status(def)
			return status.Ready, err
		})
		return ready > 0
	})
	return defs[max(i, 0)], release
}

// leaderFirst returns the holders of a queue's replicas in a random order, which mostly starts with its leader.
func (a *actor) leaderFirst(def meta.Queue) []*node {
	holders := a.holders(def)
	a.random.Shuffle(len(holders), func(i, j int) {
		holders[i], holders[j] = holders[j], holders[i]
	})
	leader := a.member(a.servingNode(a.anyNode(), def))
	if i := slices.Index(holders, leader); i > 0 && !a.oneIn(3) {
		holders[0], holders[i] = holders[i], holders[0]
	}
	return holders
}

// rotReplicas damages a message on one replica, or a different one on each of several.
func rotReplicas(a *actor) {
	def, release := a.backlog()
	holders := a.leaderFirst(def)
	holders = holders[:min(len(holders), oneOf(a.random, 1, 1, 2, 3))]
	for _, n := range holders {
		a.rot(n, def)
	}
	if len(holders) > 0 && a.oneIn(2) {
		n := oneOf(a.random, holders...)
		a.crash(n)
		a.restart(n)
	}
	a.awaitScrubs(def)
	release()
	time.Sleep(3 * time.Second)
	a.compareReplicas()
}

// rotThenWipe leaves a message with one intact copy, which a rebuild must find.
func rotThenWipe(a *actor) {
	def, release := a.backlog()
	holders := a.leaderFirst(def)
	if len(holders) < 3 { // it was deleted meanwhile
		release()
		return
	}
	a.rot(holders[0], def)
	if a.oneIn(2) {
		release()
	}
	a.wipe(holders[1])
	a.sleep(3 * time.Second)
	release()
	a.compareReplicas()
}

// rotOnlyCopy costs a message of a classic queue. The loss must be counted, and take no other.
func rotOnlyCopy(a *actor) {
	defs := a.queues()
	i := slices.IndexFunc(defs, func(def meta.Queue) bool { return def.Name == "classic" })
	if i < 0 {
		rotReplicas(a)
		return
	}
	a.await("all replicas to vote", a.whole)
	defer a.backUp()()
	n := a.member(defs[i].Home)
	a.rot(n, defs[i])
	switch a.random.IntN(4) {
	case 0:
		a.kill(n)
		a.restart(n)
	case 1:
		// Damage to the last flush passes for a torn write if the power takes its closing mark.
		time.Sleep(2 * time.Second)
		a.crash(n)
		a.restart(n)
	}
}

// damageReplica has a replica find that it has lost data, and may crash it during the rebuild.
func damageReplica(a *actor) {
	a.compareReplicas()
	defs := slices.DeleteFunc(a.quorumQueues(), func(def meta.Queue) bool { return def.Name != serviceSubject && def.Name != "quorum" })
	def := defs[len(defs)-1]
	a.consumers.suspended.Store(true)
	n := a.leaderFirst(def)[0]
	a.note("the replica of %s on %s finds itself damaged", def.Name, n.name)
	a.await("the replica to be marked", func() error {
		return n.ask(func() error {
			n.ledger.Replica(n.stored(def.ID)).SetDamaged(true)
			return nil
		})
	})
	a.fork(serviceSubject).publishSome(a.probes, "/", serviceSubject) // a group that sleeps would not notice
	a.sleep(2 * time.Second)
	if a.oneIn(2) {
		a.crashSoon(n, 20)
		a.restart(n)
	}
	time.Sleep(2 * time.Second)
	a.compareReplicas()
}
