package classic

import (
	"errors"

	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/qindex"
)

// Leader serves the consumers of a replicated queue for one term of office.
//
// Deprecated: it is release 0.1's name for the Leader of internal/core/dispatch,
// where its methods are documented.
type Leader struct {
	typ    *Type
	leader *dispatch.Leader
}

// Lead returns a Leader that hands out nothing until Open.
//
// Deprecated: see Leader.
func (t *Type) Lead(name string, store *ledger.Queue, settings queue.Settings, host queue.Host, inherited bool, remove func(*ledger.Command)) Leader {
	propose := func(c *queuemachine.Command) { remove((*ledger.Command)(c)) }
	term := dispatch.Term{Name: name, Store: store, Host: host, Settings: settings, Inherited: inherited, Propose: propose}
	term.Forget = func(overdue ledger.Overdue) { propose(&queuemachine.Command{Forget: *overdue[0]}) }
	term.Rewind = func([]ledger.Item) (int, error) { return 0, errors.ErrUnsupported }
	return Leader{typ: t, leader: t.pool.Lead(term)}
}

// Queue returns the side of the leader that consumers use. Its Purge and Delete are not to be used.
func (l Leader) Queue() queue.Queue { return leaderQueue{Leader: l.leader, typ: l.typ} }

type leaderQueue struct {
	*dispatch.Leader
	typ *Type
}

func (q leaderQueue) Type() queue.Type    { return q.typ }
func (leaderQueue) Purge() (int64, error) { return 0, errors.ErrUnsupported }
func (leaderQueue) Delete() int64         { return 0 }

// Admit returns the messages that the queue refuses, and a function for the expiry times of the others.
func (l Leader) Admit(messages []queue.Message, pending func() (count, bytes int64)) (refused []int, expiry func(*queue.Message) int64) {
	admission := l.leader.Admission(func() (coming qindex.Tally) {
		coming.Count, coming.Bytes = pending()
		return coming
	})
	var clock dispatch.Clock
	return admission.AdmitAll(messages), func(m *queue.Message) int64 { return clock.Expiry(l.typ.ledger, m, admission.Settings) }
}

// Claim gives a consumer back the deliveries that it had from an earlier leader.
func (l Leader) Claim(holder queue.Consumer, ids []uint64) (claimed []uint64) {
	return l.leader.Claim(holder, ids)
}

// DeadLetter sends off the messages that Admit refused.
func (l Leader) DeadLetter(messages []queue.Message, refused []int) {
	l.leader.DeadLetter(messages, refused)
}

// Open starts the deliveries.
func (l Leader) Open() { l.leader.Open() }

// Pump follows an applied command that added so many messages.
func (l Leader) Pump(published int, now int64) { l.leader.Added(published, now) }

// PurgeCommand returns what purges the queue, and how many messages that is.
func (l Leader) PurgeCommand() (ledger.Command, int64) {
	c, count := l.leader.PurgeCommand()
	return ledger.Command(c), count
}

// Resign ends the term of office.
func (l Leader) Resign() { l.leader.Resign() }

// Settle ends deliveries, and adds to c what the replicas must learn of that.
func (l Leader) Settle(settlements []queue.Settlement, c *ledger.Command) {
	l.leader.Settle(settlements, (*queuemachine.Command)(c))
}
