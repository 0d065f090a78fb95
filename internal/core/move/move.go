// Package move takes messages out of a queue in the background, and sends them to
// another queue, replays them to where they died, or deletes them. A rewind is a move
// that takes them from the queue's past (rewind.go).
//
// A move repeats one step: it takes a page of matching messages from its [Source],
// commits them to their destination together with their acknowledgement, and
// gives back any that did not go. All that it needs of the broker is behind
// [Source], [Host] and [Transaction]. A [Registry] runs a node's moves.
//
// # Invariants
//
//  1. A message leaves its queue only by the commit that makes it safe elsewhere.
//     A failure or a crash may repeat a message, and never loses one.
//  2. Every message that a step takes is committed or given back before the next step.
//  3. A page's memory is paid for before it is read, and none is held between steps.
//  4. A move leaves out what arrived after its first page, so it always ends.
//
// # Goroutines
//
// One for each running move. Registry.Close cancels them and waits.
//
// # Lock order
//
// Registry.mu and then Move.mu. Neither is held during a call to the broker.
package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// maxBatch is the most messages in one step.
	maxBatch = 1000
	// stepsPerSecond is about how often a move with a Rate takes a step.
	stepsPerSecond = 20
	// cancelGrace is how long a commit that is under way may take after a cancel.
	cancelGrace = 2 * time.Second
)

// Source is the queue that a move takes from. String names it in errors.
type Source interface {
	fmt.Stringer
	Status() queue.Status
	Search(queue.Search) (queue.Page, error)
}

// Host is the broker as one move sees it.
type Host interface {
	// Permit reports why the move's user may not go on. It is asked before each step.
	Permit() error
	// AwaitNoAlarm waits until the node takes publishes, or ctx ends.
	AwaitNoAlarm(ctx context.Context)
	// Cost returns the memory for moving count messages of size bytes in all.
	Cost(count, size int) int64
	// RestoreAddress gives a dead letter back its exchange and key, and returns the
	// name of the queue that it last died in, if any.
	RestoreAddress(*queue.Content) string
	// Begin returns the Transaction for all steps. Closing cancel ends its waits.
	Begin(cancel <-chan struct{}) Transaction
}

// Transaction settles the messages that were taken from the Source. After an
// error they are still taken.
type Transaction interface {
	// To returns what commits messages to a queue, or why that cannot have any.
	To(name string) (Commit, error)
	// Discard is the Commit that deletes them.
	Discard(messages []*queue.Found) error
	// CopyTo commits messages of the Source's past to a queue, as redelivered. They are not taken, and stay.
	CopyTo(name string, messages []*queue.Found) error
	// GiveBack returns messages as if they had never been taken.
	GiveBack(messages []*queue.Found)
}

// Commit acknowledges messages once they are safe in their new place.
type Commit func(messages []*queue.Found) error

// Config describes one move.
type Config struct {
	// Request must have passed its Check.
	Request         Request
	ID, VHost, User string
	Source          Source
	Host            Host
	// Report, if set, is told the first status and the last, before anyone else sees the end.
	Report func(Status)
	// Memory pays for the pages.
	Memory *budget.Pool
	// MaxMessageSize is by how much a page may pass forward.PageBytes.
	MaxMessageSize int
}

// Move is one move, running or ended.
type Move struct {
	config Config
	cancel context.CancelFunc
	// fullSince is when a rewind began to find no room. It belongs to the move's goroutine.
	fullSince time.Time

	mu     sync.Mutex
	status Status
}

// Cancel asks the move to stop. What it has not moved stays where it is.
func (m *Move) Cancel() { m.cancel() }

// Status returns how the move stands.
func (m *Move) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	status.Destinations = maps.Clone(status.Destinations)
	return status
}

func (m *Move) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *Move) run(ctx context.Context) error {
	request := &m.config.Request
	host := m.config.Host
	search := request.search()

	// A commit that is cut short has an unknown outcome, so it gets time to finish.
	overdue, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, giveUp) })
	defer stopWatching()
	tx := host.Begin(overdue.Done())

	lostBefore := m.lostToDamage()
	start := time.Now()
	var moved int64
	for request.Limit == 0 || moved < request.Limit {
		batch, due := request.pace(moved)
		select {
		case <-time.After(time.Until(start.Add(due))):
		case <-ctx.Done():
		}
		if request.publishes() {
			host.AwaitNoAlarm(ctx)
		}
		if err := cmp.Or(ctx.Err(), host.Permit()); err != nil {
			return err
		}
		search.Limit = batch
		// A step whose answer is lost is repeated, and must not meet what it has rewound already. So the first only learns the Ends.
		if search.From == nil && search.Past != nil && search.Past.Rewind {
			search.Limit = 0
		}
		if err := m.step(ctx, tx, &search); err != nil {
			return err
		}
		if search.From == nil {
			break
		}
		moved = m.Status().Moved
	}
	return m.reportDamage(lostBefore)
}

// step moves one page, and advances search past it. At the end of the queue it leaves no From.
func (m *Move) step(ctx context.Context, tx Transaction, search *queue.Search) error {
	// Only the search tells the page's size, so it is paid for as if it were the largest.
	charge := forward.Charge{Pool: m.config.Memory}
	largest := forward.PageBytes
	if search.BodyLimit != 0 {
		largest += m.config.MaxMessageSize
	}
	if err := charge.Await(ctx, m.config.Host.Cost(search.Limit, largest)); err != nil {
		return err
	}
	defer charge.Release()
	page, err := m.config.Source.Search(*search)
	if err != nil {
		return err
	}
	search.From = page.Next
	search.Ends = page.Ends
	size := 0
	for i := range page.Messages {
		size += len(page.Messages[i].Properties) + len(page.Messages[i].Body)
	}
	charge.Lower(m.config.Host.Cost(len(page.Messages), size))

	var moved, skipped int64
	if search.Past != nil {
		moved, err = m.rewindPage(ctx, tx, &page)
	} else {
		moved, skipped, err = m.send(tx, page.Messages)
	}
	m.update(func(s *Status) {
		s.Scanned += page.Passed
		s.Moved += moved
		s.Skipped += skipped
		s.Damaged += page.Damaged
	})
	return err
}

// group is the messages of a page that have one destination.
type group struct {
	destination string
	messages    []*queue.Found
}

// groupsOf returns the groups in the order of their first messages.
func (m *Move) groupsOf(messages []queue.Found) (groups []*group) {
	byName := map[string]*group{}
	for i := range messages {
		name := m.config.Request.Destination
		if m.config.Request.Action == Replay {
			name = m.config.Host.RestoreAddress(&messages[i].Content)
		}
		g := byName[name]
		if g == nil {
			g = &group{destination: name}
			byName[name] = g
			groups = append(groups, g)
		}
		g.messages = append(g.messages, &messages[i])
	}
	return groups
}

// send commits once for each destination, so that a full one duplicates nothing
// in another. It stops at the first error, and gives back all that it has not moved.
func (m *Move) send(tx Transaction, messages []queue.Found) (moved, skipped int64, err error) {
	var staying []*queue.Found
	for _, g := range m.groupsOf(messages) {
		sent := false
		if err == nil {
			sent, err = m.sendGroup(tx, g)
		}
		if sent {
			moved += int64(len(g.messages))
			m.countReplayed(g)
			continue
		}
		if err == nil {
			skipped += int64(len(g.messages))
		}
		staying = append(staying, g.messages...)
	}
	if len(staying) > 0 && !m.config.Request.DryRun {
		tx.GiveBack(staying)
	}
	return moved, skipped, err
}

// countReplayed notes where a replay sent a group, which its request does not tell.
func (m *Move) countReplayed(g *group) {
	if m.config.Request.Action != Replay {
		return
	}
	m.update(func(s *Status) {
		if s.Destinations == nil {
			s.Destinations = map[string]int64{}
		}
		s.Destinations[g.destination] += int64(len(g.messages))
	})
}

// sendGroup returns false with no error for dead letters that have no queue to go back to.
func (m *Move) sendGroup(tx Transaction, g *group) (sent bool, err error) {
	request := &m.config.Request
	commit := tx.Discard
	if request.Action != Discard {
		commit, err = tx.To(g.destination)
	}
	switch {
	case err != nil && request.Action == Replay:
		return false, nil
	case err != nil:
		return false, err
	case request.DryRun:
		return true, nil
	}
	err = commit(g.messages)
	return err == nil, err
}

func (m *Move) lostToDamage() int64 { return m.config.Source.Status().Dropped.Of(drops.Damaged) }

// reportDamage returns an error if the move passed over damaged messages, or if its
// queue lost more than lostBefore, as it may when its index is rebuilt.
func (m *Move) reportDamage(lostBefore int64) error {
	lost := max(m.lostToDamage()-lostBefore, 0)
	unread := m.Status().Damaged
	m.update(func(s *Status) { s.Damaged = max(unread, lost) })
	switch {
	case unread > 0:
		return fmt.Errorf("%v has damaged messages, which stay in it: %d; 'siltmq inspect verify' finds the damage", m.config.Source, unread)
	case lost > 0:
		return fmt.Errorf("%v lost damaged messages meanwhile: %d; the node's log has the details", m.config.Source, lost)
	}
	return nil
}
