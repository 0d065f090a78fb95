package clusterbackup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backupset"
	"github.com/siltmq/siltmq/replication/cluster"
)

// The cut
//
// # Goal
//
// Copies that are taken a moment apart do not make a cluster. A message that goes from
// a queue on A to one on B is in neither, if B is copied before it arrives and A after it
// has left. Or A and B are copied, an entry is then committed, and C is copied once it has
// applied that: the copies of A and B can elect a leader that lacks it.
//
// But every mechanism already survives a power cut of all nodes at once. So the backup is
// made to be one: there is a moment at which every member's log ends where its copy does.
// That needs nothing from dead letters, delays, resizes, moves, links or Raft.
//
// # Steps
//
// The coordinator waits for all members to answer each step before it sends the next.
//
//  1. Get ready. A member waits out its running checkpoint, and begins no other.
//  2. Hold. It takes its log's Writer, and notes the position. When the last has done
//     so, all logs stand still together. That is the moment.
//  3. Capture. It notes its definitions, which therefore have all that it has acted on.
//  4. Release. It gives the Writer up, and saves the checkpoint of that position.
//  5. Send. It goes on as in a backup of one node. The member whose definitions are the
//     latest sends those first: they are all committed, and know every queue in any of the logs.
//
// So writes wait for about two round trips, and no disk is touched meanwhile. A member
// that is not released within holdLimit releases itself and fails the cut, which is tried again.
//
// # Example
//
// A dead letter goes from "work" on A to "failed" on B, and B holds first. If the letter
// reached B's log before that, the copy of B has it. If not, B cannot confirm it until it is
// released, A is held by then, and the copy of A still has it. It may be in both, as after a crash.

const (
	// readyLimit allows for a checkpoint that is running, and for an earlier try that is winding up.
	readyLimit = 30 * time.Second
	// holdLimit is well under the time after which a member counts as stuck.
	holdLimit   = time.Second
	cutAttempts = 3
)

// errNotHeld marks the failure of a cut once all were ready. It may have been only a slow moment.
var errNotHeld = errors.New("the nodes could not be held at one moment")

// Backup answers a request: with the Cut, and then the pieces of every member's stream.
// It writes nothing until the cut has succeeded.
func (s *Service) Backup(ctx context.Context, request backupset.Request, w io.Writer) (*backupset.Cut, error) {
	plan := s.plan(ctx, request.Missing)
	if err := checkRequest(&request, &plan); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		cut, err := s.tryBackup(ctx, &request, plan, w)
		if !errors.Is(err, errNotHeld) || attempt == cutAttempts || ctx.Err() != nil {
			return cut, err
		}
		s.config.Logger.Warn("a backup of the cluster starts again", "error", err)
	}
}

func checkRequest(request *backupset.Request, plan *backupset.Plan) error {
	if request.Version != backupset.Version {
		return refuse("the backup request has version %d, and this broker takes version %d", request.Version, backupset.Version)
	}
	present := 0
	for _, m := range plan.Members {
		if slices.Contains(request.Missing, m.Name) {
			continue
		}
		if m.Missing != "" {
			return fmt.Errorf("node %s %s", m.Name, m.Missing)
		}
		if _, asked := request.Nodes[m.Name]; !asked {
			return refuse("the request does not name node %s", m.Name)
		}
		present++
	}
	if 2*present <= len(plan.Members) {
		return fmt.Errorf("only %d of %d nodes can be copied, and a cluster's backup needs a majority; back those up one by one", present, len(plan.Members))
	}
	return nil
}

// copying is one try at a backup.
type copying struct {
	cut backupset.Cut
	// sessions go by place in the cut's members, and lack the missing ones.
	sessions map[int]*session
}

func (s *Service) tryBackup(ctx context.Context, request *backupset.Request, plan backupset.Plan, w io.Writer) (*backupset.Cut, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &copying{cut: backupset.Cut{ID: rand.Text(), Plan: plan}, sessions: map[int]*session{}}
	defer func() {
		cancel() // all at once, since a member may still be holding
		for _, member := range c.sessions {
			member.close()
		}
	}()
	for i, m := range plan.Members {
		if m.Missing != "" {
			continue
		}
		member, err := s.dial(ctx, m.Name)
		if err != nil {
			return nil, err
		}
		c.sessions[i] = member
	}
	_, err := c.step(cancel, readyLimit, func(node string) order { return order{Backup: new(request.Nodes[node])} })
	if err != nil {
		return nil, err
	}
	latest, err := c.holdTogether(cancel)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotHeld, err)
	}
	saved, err := c.step(cancel, stallLimit, func(node string) order { return order{Definitions: node == latest} })
	if err != nil {
		return nil, err
	}
	c.cut.Definitions = saved[latest].Definitions
	if err := c.describe(); err != nil {
		return nil, err
	}
	if err := backupset.WriteMessage(w, c.cut); err != nil {
		return nil, err
	}
	return &c.cut, c.relay(cancel, w)
}

// each runs task for all members at once. The first that fails ends the others' sessions.
func (c *copying) each(cancel func(), task func(place int, member *session) error) (failure error) {
	var tasks sync.WaitGroup
	var first sync.Once
	for place, member := range c.sessions {
		tasks.Go(func() {
			if err := task(place, member); err != nil {
				first.Do(func() { failure = err })
				cancel()
			}
		})
	}
	tasks.Wait()
	return failure
}

// step returns the members' replies by name.
func (c *copying) step(cancel func(), limit time.Duration, orderFor func(node string) order) (map[string]reply, error) {
	var mu sync.Mutex
	replies := map[string]reply{}
	err := c.each(cancel, func(_ int, member *session) error {
		r, err := member.ask(orderFor(member.node), limit)
		mu.Lock()
		defer mu.Unlock()
		replies[member.node] = r
		return err
	})
	return replies, err
}

// holdTogether takes steps 2 to 4, and names a member with the latest definitions.
func (c *copying) holdTogether(cancel func()) (latest string, err error) {
	next := func(string) order { return order{} }
	start := time.Now()
	c.cut.Taken = start.UTC()
	if _, err := c.step(cancel, holdLimit, next); err != nil {
		return "", err
	}
	captured, err := c.step(cancel, holdLimit, next)
	if err != nil {
		return "", err
	}
	if _, err := c.step(cancel, holdLimit, next); err != nil {
		return "", err
	}
	c.cut.Paused = time.Since(start)
	for node, r := range captured {
		if r.Index >= c.cut.Index {
			latest = node
			c.cut.Index = r.Index
		}
	}
	return latest, nil
}

// describe checks the definitions against the plan, and counts their links.
func (c *copying) describe() error {
	state, err := meta.ReadSnapshot(c.cut.Definitions)
	if err != nil {
		return err
	}
	isNamed := func(m backupset.Member, name string) bool { return m.Name == name }
	if !slices.EqualFunc(c.cut.Members, slices.Sorted(maps.Values(cluster.MembersIn(state))), isNamed) {
		return errors.New("the cluster's members changed just as the backup began; try again")
	}
	for _, o := range state.Objects() {
		if isLink(o) {
			c.cut.Links++
		}
	}
	return nil
}

// relay passes the members' streams on, side by side.
func (c *copying) relay(cancel func(), w io.Writer) error {
	var writing sync.Mutex
	return c.each(cancel, func(place int, member *session) error {
		from := patient{member.conn}
		buffer := make([]byte, backupset.MaxPiece)
		for {
			_, data, err := backupset.ReadPiece(from, buffer)
			if err != nil {
				data = nil // the end of its stream has ctl name the node
				err = fmt.Errorf("node %s: %w", member.node, err)
			}
			writing.Lock()
			err = errors.Join(err, backupset.WritePiece(w, place, data))
			writing.Unlock()
			if err != nil {
				return err
			}
			if len(data) == 0 {
				_, err := member.hear(from)
				return err
			}
		}
	})
}
