package cluster

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// A change of the definitions takes effect once at most, and its sender comes
// to know whether it did.
//
// A proposal is never sent twice, and the log holds one node's proposals in the
// order that it sent them (see multiraft.Group.Submit). So when the node applies
// one of its own, all earlier ones that it has not seen are lost for good, and
// only then are their commands proposed anew. While any is undecided, an empty
// proposal follows from time to time to force that decision.
//
// For example, 7 is sent to a leader that dies. The next leader gets the empty
// 8. If 7 had reached a majority it is applied before 8. If 8 comes without it,
// its commands go again as 9.
//
// A caller that stops waiting learns nothing: its proposal may yet commit. Its
// error has a channel that is closed once that is decided, so that it can keep
// up whatever made the change safe.

const (
	submitTimeout = 10 * time.Second
	// followUpAfter is how long a proposal may go unanswered by one leader before an empty one follows.
	followUpAfter = time.Second
	// leaderPoll is how often a proposer looks for a leader. The other nodes elect
	// one, and only the group's status shows that.
	leaderPoll = 25 * time.Millisecond
)

var errNoMajority = errors.New("definitions cannot change while a majority of the cluster's nodes is unreachable")

// undecidedError is the end of a wait for a change that may still take effect, or may have.
type undecidedError struct{ decided <-chan struct{} }

func (undecidedError) Error() string {
	return "a majority of the cluster's nodes did not confirm the change in time; it may still take effect"
}

func (undecidedError) Is(target error) bool { return target == errNoMajority }

// Decided is closed once the change has been applied here, or never will be.
func (e undecidedError) Decided() <-chan struct{} { return e.decided }

// proposal is one attempt at a change. The fields after decided are set before it is closed.
type proposal struct {
	number  uint64
	decided chan struct{}
	// index is where it was applied, or zero if it was not seen.
	index   uint64
	results []meta.Result
	// unsure says that a snapshot may have included it.
	unsure bool
}

// proposals are those of this run of the node.
type proposals struct {
	// base is added to a number to make the id in an entry. It is random, so that no two runs share an id.
	base uint64
	wake chan struct{}

	mu        sync.Mutex
	last      uint64
	undecided []*proposal // by number
	sentTo    multiraft.Status
	sentAt    time.Time
}

func newProposals() *proposals { return &proposals{base: rand.Uint64(), wake: make(chan struct{}, 1)} }

// send submits a proposal under the next number. It needs mu, which keeps the numbers in the order of sending.
func (p *proposals) send(group *multiraft.Group, encoded []byte, deadline time.Time) {
	p.last++
	p.sentTo = group.Status()
	p.sentAt = time.Now()
	group.Submit(append(varint.Append(nil, p.base+p.last), encoded...), deadline)
}

func (p *proposals) propose(group *multiraft.Group, encoded []byte, deadline time.Time) *proposal {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send(group, encoded, deadline)
	sent := &proposal{number: p.last, decided: make(chan struct{})}
	p.undecided = append(p.undecided, sent)
	signal(p.wake)
	return sent
}

// applied is told of each entry of the log. One of this run's own decides itself and all before it.
func (p *proposals) applied(id, index uint64, results []meta.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	number := id - p.base
	if number > p.last { // it is another node's, or another run's
		return
	}
	for len(p.undecided) > 0 && p.undecided[0].number <= number {
		first := p.undecided[0]
		p.undecided[0] = nil
		p.undecided = p.undecided[1:]
		if first.number == number {
			first.index = index
			first.results = results
		}
		close(first.decided)
	}
}

// skipped is told of a snapshot, which hides the entries that led to it.
func (p *proposals) skipped() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, undecided := range p.undecided {
		undecided.unsure = true
	}
}

// forceDecisions follows up on proposals for as long as any is undecided. It returns when the cluster closes.
func (d *definitions) forceDecisions() {
	for {
		select {
		case <-d.proposals.wake:
		case <-d.cluster.life.Done():
			return
		}
		for d.cluster.pause(leaderPoll) {
			if undecided := d.followUp(); !undecided {
				break
			}
		}
	}
}

// followUp sends an empty proposal if one is due, and reports whether any is undecided.
func (d *definitions) followUp() bool {
	p := d.proposals
	status := d.group.Status()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.undecided) == 0 {
		return false
	}
	leaderChanged := status.Leader != p.sentTo.Leader || status.Term != p.sentTo.Term
	overdue := time.Since(p.sentAt) > followUpAfter
	if d.hasLeader() && (leaderChanged || overdue) {
		nothing, _ := meta.EncodeCommands(nil)
		p.send(d.group, nothing, time.Now().Add(submitTimeout))
	}
	return true
}

func (d *definitions) hasLeader() bool {
	leader := d.group.Status().Leader
	return leader != 0 && d.cluster.engine.Live(leader)
}

// Submit is the core's way to change the definitions. It needs a lease, since
// the core has checked the commands against this node's tables.
func (d *definitions) Submit(commands ...meta.Command) ([]meta.Result, error) {
	deadline := time.Now().Add(submitTimeout)
	if !d.AwaitLease(nil, submitTimeout) {
		return nil, d.cluster.unlessClosed(errNoMajority)
	}
	if len(commands) == 1 {
		result, err := d.cluster.unlogged.submit(commands[0], deadline)
		if err == nil {
			return []meta.Result{result}, nil
		}
		if !errors.Is(err, meta.ErrNeedsLog) {
			return nil, err
		}
	}
	return d.cluster.unlogged.submitLogged(commands, deadline)
}

// submit returns once the commands are applied on every node that holds a
// lease. With none, it returns once this node has applied all earlier changes.
func (d *definitions) submit(timeout time.Duration, commands ...meta.Command) ([]meta.Result, error) {
	encoded, invalid := d.encode(commands)
	done, err := d.commit(encoded, len(commands) == 0, time.Now().Add(timeout))
	if err != nil {
		return nil, d.cluster.unlessClosed(err)
	}
	if len(commands) > 0 && !d.cluster.awaitSpread(done.index) {
		return nil, d.cluster.unlessClosed(undecidedError{done.decided})
	}
	for i, err := range invalid {
		if err != nil {
			done.results[i].Err = err
		}
	}
	return done.results, nil
}

// submitGrowth is submit for a roster with one more member. The larger majority
// may need the newcomer, which does nothing until it is answered. So this does not
// wait for the change to spread, but for the earlier ones: the majorities of two
// rosters are sure to overlap only if they differ by one member.
func (d *definitions) submitGrowth(timeout time.Duration, commands ...meta.Command) ([]meta.Result, error) {
	if !d.cluster.awaitSpread(d.Applied()) {
		return nil, d.cluster.unlessClosed(errNoMajority)
	}
	encoded, _ := d.encode(commands) // a roster is always valid
	done, err := d.commit(encoded, false, time.Now().Add(timeout))
	if err != nil {
		return nil, d.cluster.unlessClosed(err)
	}
	return done.results, nil
}

// encode returns the commands as an entry, and an error for each that is invalid. If
// all members support it, a deletion spares whatever is created after this call.
func (d *definitions) encode(commands []meta.Command) (encoded []byte, invalid []error) {
	if !d.Conditional() {
		return meta.EncodeCommands(commands)
	}
	var serial uint64
	d.View(func(s *meta.State) { serial = s.Serial() })
	return meta.EncodeCommandsAsOf(serial, commands)
}

// Conditional reports whether every member honours the conditions of a change.
func (d *definitions) Conditional() bool {
	return d.cluster.roster.Load().Features.Has(feature.ConditionalChanges)
}

// commit proposes encoded until it is applied here. repeatable says that applying it twice does no harm.
func (d *definitions) commit(encoded []byte, repeatable bool, deadline time.Time) (*proposal, error) {
	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	for time.Now().Before(deadline) {
		if !d.hasLeader() {
			if !d.cluster.pause(leaderPoll) {
				break
			}
			continue
		}
		sent := d.proposals.propose(d.group, encoded, deadline)
		select {
		case <-sent.decided:
		case <-timeout.C:
			return nil, undecidedError{sent.decided}
		case <-d.cluster.life.Done():
			return nil, undecidedError{sent.decided}
		}
		if sent.index != 0 {
			return sent, nil
		}
		if sent.unsure && !repeatable {
			return nil, undecidedError{sent.decided}
		}
	}
	return nil, errNoMajority
}

// unlessClosed adds to err that the cluster has closed, if it has.
func (c *Cluster) unlessClosed(err error) error {
	if c.life.Err() == nil {
		return err
	}
	if undecided, ok := errors.AsType[undecidedError](err); ok {
		return closedError(undecided)
	}
	return meta.ErrClosed
}

// closedError is meta.ErrClosed for a change that other nodes may still commit.
type closedError undecidedError

func (closedError) Error() string              { return meta.ErrClosed.Error() }
func (closedError) Unwrap() error              { return meta.ErrClosed }
func (e closedError) Decided() <-chan struct{} { return e.decided }

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
