package quorum

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// rearrangeTimeout is how long a seal, or a change of replicas or leader, may take to be committed.
const rearrangeTimeout = 5 * time.Second

var errResigned = remote.ErrResigned

// leader is the remote.Backend of a quorum queue for one term of office.
type leader struct {
	queue.Queue
	classic  classic.Leader
	owner    *replicated
	store    *ledger.Queue
	group    *multiraft.Group
	term     uint64
	offer    *remote.Offer
	resigned chan struct{}

	// admitting is held from a batch's admission until it is proposed, so that
	// limits and seals see all messages that are on their way.
	admitting sync.Mutex
	// generation is that of the last turn that was proposed. admitting guards it.
	generation uint64
	// declined holds each node's last batch that found no room. admitting guards it.
	declined map[uint64]ledger.Origin

	mu       sync.Mutex
	settings queue.Settings
	waiting  map[ledger.Origin]proposal

	commanding sync.Mutex
	// own numbers the purges and turns, as the requests of node zero.
	own ledger.Origin
}

type proposal struct {
	count, bytes int64
	at           int64 // Unix milliseconds
	done         func([]int, error)
}

// lead needs r.mu.
func lead(r *replicated, term uint64, inherited bool) *leader {
	l := &leader{
		owner: r, store: r.store, group: r.group, term: term, resigned: make(chan struct{}), settings: r.settings,
		declined: map[uint64]ledger.Origin{},
		waiting:  map[ledger.Origin]proposal{}, own: ledger.Origin{Boot: rand.Uint64(), Floor: 1},
	}
	l.classic = r.typ.config.Classic.Lead(r.def.Name, r.store, r.settings, r.host, inherited, l.remove)
	l.Queue = l.classic.Queue()
	applied, _ := l.appliedTurn() // the generation needs no reading
	l.generation = applied.Generation
	l.offer = r.typ.config.Server.Offer(r.def.ID, term, l, r.host)
	r.host.Use(0)
	return l
}

func (l *leader) resign() {
	l.offer.Withdraw() // first, so that the calls that end now are sent to the next leader
	close(l.resigned)
	l.classic.Resign()
}

// countDeleted accounts for the messages that go with the queue, as its followers do not.
func (l *leader) countDeleted() {
	l.store.Lock()
	defer l.store.Unlock()
	l.owner.typ.config.Ledger.Drops().Record(drops.NoQueue, drops.QueueDeleted, l.store.Ready().Count+l.store.Taken(), nil)
}

func (l *leader) configure(settings queue.Settings) {
	l.mu.Lock()
	l.settings = settings
	l.mu.Unlock()
	l.Configure(settings)
}

func (l *leader) remove(c *ledger.Command) { l.group.Propose(l.term, c.Data(0)) }

func (l *leader) Claim(holder queue.Consumer, ids []uint64) []uint64 {
	return l.classic.Claim(holder, ids)
}

func (l *leader) Recall(settlements []queue.Settlement) { l.classic.Recall(settlements) }

func (l *leader) Open() { l.classic.Open() }

func (l *leader) Apply(origin ledger.Origin, batch *queue.Batch, done func([]int, error)) {
	if l.answerRepeat(origin, batch, done) {
		return
	}
	if len(batch.Messages) > 0 {
		l.classic.Throttle(batch)
	}
	l.admitting.Lock()
	defer l.admitting.Unlock()
	c := ledger.Command{Origin: origin}
	var expiry func(*queue.Message) int64
	l.mu.Lock()
	settings := l.settings
	c.Refused, expiry = l.classic.Admit(batch.Messages, l.pending)
	l.mu.Unlock()
	messages := batch.Messages
	room := payloadSize(messages)
	noSpace := l.claimSpace(origin, len(messages), room)
	if noSpace == nil && len(messages) > 0 {
		defer l.group.Proposed(logSize(len(messages), room))
	}
	kept := noSpace != nil || batch.Mode == queue.Transaction || batch.Awaits != nil // by their sender
	if !kept && settings.Overflow == queue.RejectPublishDLX && settings.DeadLetters && len(c.Refused) > 0 {
		l.classic.DeadLetter(batch.Messages, c.Refused)
	}
	c.Refused, done = l.refuseStale(messages, c.Refused, done)
	if noSpace != nil {
		c.Refused, done = refuseAll(len(messages), done, noSpace)
		room = 0
	}
	if batch.Mode == queue.Transaction && len(c.Refused) > 0 {
		messages = nil
		for i := range batch.Settlements {
			batch.Settlements[i].Outcome = queue.Requeue
		}
	}
	l.classic.Settle(batch.Settlements, &c)

	p := proposal{at: l.owner.typ.config.Ledger.Now(), done: done}
	data := c.Data(room)
	refused := c.Refused
	for i := range messages {
		if len(refused) > 0 && refused[0] == i {
			refused = refused[1:]
			continue
		}
		m := &messages[i]
		data = ledger.AppendMessage(data, (*ledger.Message)(&m.Content), expiry(m), l.holdsBack(m.Stamp))
		p.count++
		p.bytes += int64(len(m.Body))
	}
	l.propose(origin, p, data)
}

// pending sums the messages that are proposed and not yet applied. It needs mu
// and the queue's lock.
func (l *leader) pending() (count, size int64) {
	for origin, p := range l.waiting {
		if !l.store.HasApplied(origin) {
			count += p.count
			size += p.bytes
		}
	}
	return count, size
}

// Seal proves through the log that this replica still led when it checked the
// conditions. A deposed leader knows nothing of its successor's consumers and messages.
func (l *leader) Seal(ifUnused, ifEmpty bool) (func(), error) {
	unseal, err := l.seal(ifUnused, ifEmpty)
	if err != nil || !ifUnused && !ifEmpty {
		return unseal, err
	}
	l.commanding.Lock()
	applied := l.command(ledger.Command{})
	l.commanding.Unlock()
	select {
	case <-applied:
		return unseal, nil
	case <-l.resigned:
		err = errResigned
	case <-time.After(rearrangeTimeout):
		err = queue.ErrUnavailable
	}
	unseal()
	return nil, err
}

// seal counts messages that are on their way, which are about to be confirmed.
func (l *leader) seal(ifUnused, ifEmpty bool) (func(), error) {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	l.mu.Lock()
	l.store.Lock()
	count, _ := l.pending()
	l.store.Unlock()
	l.mu.Unlock()
	if ifEmpty && count > 0 {
		return nil, queue.ErrNotEmpty
	}
	return l.Queue.Seal(ifUnused, ifEmpty)
}

func (l *leader) propose(origin ledger.Origin, p proposal, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if origin.Seq != 0 {
		origin.Floor = 0
		l.waiting[origin] = p
	}
	l.group.Propose(l.term, data)
}

func (l *leader) applied(receipts []ledger.Receipt) {
	var published, earliest int64
	answers := make([]func([]int, error), len(receipts))
	l.mu.Lock()
	for i, r := range receipts {
		r.Floor = 0
		if p, found := l.waiting[r.Origin]; found {
			delete(l.waiting, r.Origin)
			answers[i] = p.done
			published += p.count
			if p.count > 0 && earliest == 0 {
				earliest = p.at
			}
		}
	}
	l.mu.Unlock()
	l.classic.Pump(int(published), earliest) // first, so that counts are right when the client asks
	for i, done := range answers {
		if done != nil {
			done(receipts[i].Refused, nil)
		}
	}
}

func (l *leader) Purge(cancel <-chan struct{}) (int64, error) {
	l.commanding.Lock()
	defer l.commanding.Unlock()
	c, count := l.classic.PurgeCommand()
	// It is counted when it is proposed, since it may take effect although the wait fails.
	l.owner.typ.config.Ledger.Drops().Record(l.store.ID(), drops.Purged, count, nil)
	return count, l.await(l.command(c), cancel)
}

// command proposes c, and returns a channel that is closed once it is applied. It needs commanding.
func (l *leader) command(c ledger.Command) <-chan struct{} {
	l.own.Seq++
	c.Origin = l.own
	applied := make(chan struct{})
	l.propose(c.Origin, proposal{done: func([]int, error) { close(applied) }}, c.Data(0))
	return applied
}

func (l *leader) await(applied, cancel <-chan struct{}) error {
	select {
	case <-applied:
		return nil
	case <-l.resigned:
		return errResigned
	case <-cancel:
		return queue.ErrUnavailable
	}
}

// Watch implements watch.Source.
func (l *leader) Watch(changed func()) { l.Queue.(watch.Source).Watch(changed) }

func (l *leader) Placement() queue.Placement {
	t := l.owner.typ
	status := l.group.Status()
	placement := queue.Placement{Term: status.Term, Commit: status.Applied}
	for _, n := range t.config.Nodes() {
		if voter := slices.Contains(status.Voters, n.ID); voter || slices.Contains(status.Learners, n.ID) {
			placement.Replicas = append(placement.Replicas, queue.Replica{Node: n.Name, Voter: voter, Online: t.config.Engine.Live(n.ID), Stored: status.Stored[n.ID]})
		}
	}
	return placement
}

func (l *leader) Rearrange(change queue.Rearrangement, cancel <-chan struct{}) error {
	t := l.owner.typ
	g := l.group
	name := change.Add + change.Remove + change.Lead
	n, found := t.node(func(n Node) bool { return n.Name == name })
	if !found {
		return fmt.Errorf("the cluster has no node '%s'", name)
	}
	for deadline := time.After(rearrangeTimeout); ; {
		status := g.Status()
		voter := slices.Contains(status.Voters, n.ID)
		member := voter || slices.Contains(status.Learners, n.ID)
		switch {
		case change.Add != "" && member, change.Remove != "" && !member, change.Lead != "" && n.ID == t.config.Self:
			return nil
		case change.Remove == "" && !t.config.Engine.Live(n.ID):
			return fmt.Errorf("node '%s' is down", name)
		case change.Add != "":
			g.Add(n.ID)
		case change.Lead != "" && !voter:
			return fmt.Errorf("node '%s' has no replica that votes", name)
		case change.Lead != "":
			g.Transfer(n.ID, nil)
		case voter && len(status.Voters) == 1:
			return errors.New("the last replica cannot be removed")
		case n.ID == t.config.Self:
			g.Transfer(0, nil) // the next leader is asked again
		default:
			g.Remove(n.ID)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-l.resigned:
			return errResigned
		case <-cancel:
			return queue.ErrUnavailable
		case <-deadline:
			return fmt.Errorf("the change was not committed within %v", rearrangeTimeout)
		}
	}
}
