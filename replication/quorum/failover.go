package quorum

import (
	"math/rand/v2"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Change of leader
//
// # Goal
//
// The node that leads a queue dies, while clients on other nodes publish to the
// queue and consume from it. They should notice only a pause. No confirmed message
// may be lost, each publish that was in flight is stored once and in order, and a
// consumer keeps the deliveries that it has not settled.
//
// Raft gives only the first of these. It replicates messages and their removal,
// but not who has which delivery, nor which answers arrived. Each node's gateway
// (package remote) knows those things for its own clients, and tells them to the
// new leader. The leader's own clients go through their gateway too, so there is
// one path.
//
// # Invariants
//
//   - A batch is answered as stored only once its entry is applied. That needs a
//     majority to have synced it, so every later leader has it.
//   - A replica serves only after it has applied an entry of its own term. By then
//     it has applied every entry of an earlier term that will ever be committed.
//   - A gateway numbers its batches for the queue, and keeps each until it is
//     answered. It ignores an announcement of a lower term than it has seen.
//   - Every replica remembers the last number that took effect from each node, and
//     a batch's messages are added only under the next number.
//   - A gateway's claims precede the batches that it sends again, and nothing is
//     delivered until the connected nodes have made theirs, or 2 s have passed.
//
// # Steps
//
//  1. The death is noticed. The connections to the node close, or are silent for
//     3 s. Each follower forgets its leader at once (multiraft's setPipe), and each
//     gateway loses its route. The gateway keeps its consumers and its unanswered
//     batches, and new batches wait behind those.
//  2. The election. The live voters campaign in a fixed order, so that their votes
//     do not split: the first at its next tick, within 50 ms, and each of the
//     others three ticks later (multiraft's seekLeader). The winner appends an
//     empty entry of its term.
//  3. Lead, below, is called once that entry is applied. It makes every message
//     that is not settled ready again, and flags them all as redelivered, since
//     the old leader may have sent out any. It delivers nothing yet.
//  4. The announcement. Server.Offer tells all connected gateways that the queue is
//     served here, with the term and a new id. Their frames must name that id, so
//     whatever was meant for an earlier leader has no effect.
//  5. Each gateway attaches (remote's reattach.go). It lists its consumers, and
//     claims the deliveries that its clients have, and those whose acknowledgement
//     is unanswered. The leader takes them out of the ready messages again. Then
//     the gateway sends all its unanswered batches again, under the same numbers.
//     It leaves out their requeues, since what nobody claims is ready anyway.
//  6. Open. Once each node that got the announcement has attached or gone, or
//     after 2 s, deliveries start. Batches do not wait for this. A node that comes
//     later gets back only those of its deliveries that are still ready.
//
// A leader that is deposed, or hands over, goes through Resign in place of dying.
// That withdraws its offer, and answers none of the batches that wait.
//
// # How a repeated batch takes effect once
//
// A batch's node, that node's run, and its number go into its entry, and applying
// the entry notes them in the replica's raftlog.Sessions. So all replicas agree on
// what has taken effect. A batch that is sent again meets one of three cases.
//
//   - Its first attempt is applied. answerRepeat (repeat.go) gives the answer that
//     the replica remembers, and writes none of its messages.
//   - Its first attempt was lost with the old leader. It is proposed as a new one.
//   - Its first attempt is proposed and not yet applied. That happens when only the
//     connection was lost, and the leader is the same. It is proposed again, and
//     every replica leaves holes in place of the second entry's messages.
//
// Its acknowledgements need no number. The leader accepts only those of deliveries
// that the node has claimed, and a message that is gone cannot be claimed.
//
// # Example
//
// Node 1 leads in term 4, and the queue has messages 0 to 9. A consumer on node 3,
// with a prefetch of 5, has got 0 to 4. Node 3 has sent three batches, and has
// had no answer to them when node 1 dies:
//
//	batch  holds              entry  stored on
//	7      messages A and B   41     nodes 1 and 2
//	8      acks of 0 and 1    42     node 1
//	9      message C          43     node 1
//
// Node 2 wins term 5, and its empty entry is number 42. When node 3 has synced 41
// and 42, both are applied: A and B become messages 10 and 11, and node 3's last
// batch is 7. Node 2 now leads, with 0 to 11 ready, and announces the queue.
//
// Node 3 attaches. It claims 2, 3 and 4 for its consumer, and 0 and 1 for nobody,
// so that no other consumer gets those before batch 8 is back. It then sends:
//
//	7  is not above the last, 7   answered at once; A and B are not stored again
//	8  is next                    entry 43 removes 0 and 1
//	9  is next                    entry 44 adds C as message 12
//
// Node 2's own gateway attaches with nothing, and the queue opens. The consumer has
// three deliveries, so it gets 5 and 6. They are flagged as redelivered, and rightly:
// node 1 may have sent them when it got batch 8. The publisher gets three confirms.
//
// # Limits
//
//   - Node 1's own clients lose their connections. Their deliveries are claimed by
//     nobody and go to others, and what they publish again may be there twice.
//   - After 15 s without a leader a gateway fails its batches, although they may yet
//     be committed (remote's leaderless.go).
//   - A single active consumer also needs its order kept, so its claims may be
//     refused as a whole (remote's tenure.go).

// Lead implements multiraft.Machine.
func (r *replicated) Lead(term uint64, inherited bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if invariant.Enabled && r.leader != nil {
		invariant.Failf("queue %d is to lead in term %d, and has not resigned from term %d", r.def.ID, term, r.leader.term)
	}
	if r.group != nil {
		r.leader = lead(r, term, inherited)
	}
}

// Resign implements multiraft.Machine.
func (r *replicated) Resign() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resign()
}

// resign needs mu.
func (r *replicated) resign() {
	if r.leader != nil {
		r.leader.resign()
		r.leader = nil
	}
}

// lead starts a term of office, and announces it to all nodes. It needs r.mu.
func lead(r *replicated, term uint64, inherited bool) *leader {
	l := &leader{
		owner:    r,
		store:    r.store,
		group:    r.group,
		term:     term,
		resigned: make(chan struct{}),
		waiting:  map[raftlog.Request]proposal{},
		own:      raftlog.Request{Boot: rand.Uint64(), Floor: 1},
	}
	l.Leader = r.typ.config.Classic.Pool().Lead(dispatch.Term{
		Name: r.def.Name, Store: r.store, Host: r.host, Settings: r.settings, Inherited: inherited,
		Propose: func(c *queuemachine.Command) { l.group.Propose(l.term, c.Data()) },
		Forget:  l.forget, Rewind: l.rewind,
	})
	applied, _ := l.appliedEpoch() // only the count of earlier messages can fail, and that is not needed
	l.epoch = applied.Generation
	l.offer = r.typ.config.Server.Offer(r.def.ID, term, l, r.host)
	r.host.Use(0) // which puts off the queue's expiry, since its consumers have yet to attach
	return l
}

// resign ends the term of office. The batches that wait get no answer, so their
// gateways send them to the next leader.
func (l *leader) resign() {
	l.offer.Withdraw() // first, so that the calls that end now are sent to the next leader
	close(l.resigned)
	l.Resign()
}
