package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/multiraft"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	recoveryService = "recovery"
	// maxRecoveryMessage has room for the replicas of a few hundred thousand queues.
	maxRecoveryMessage = 64 << 20
	// appliedWait bounds the wait for definitions within one request.
	appliedWait = 15 * time.Second
)

var recoveryCall = jsonCall{service: recoveryService, timeout: 30 * time.Second, maxSize: maxRecoveryMessage}

// recoveryRequest has one of its fields set.
type recoveryRequest struct {
	// Inventory asks for one, once the definitions are applied up to this index.
	Inventory *uint64       `json:",omitempty"`
	Fence     *fence        `json:",omitempty"`
	Discard   *discardOrder `json:",omitempty"`
	Reseat    *reseatOrder  `json:",omitempty"`
}

// discardOrder has a node drop its replica of a queue, if that still ends at the given entry.
type discardOrder struct{ Group, Last, LastTerm uint64 }

// reseatOrder has a node restart a group from its own replica (see multiraft.Group.Reseat).
type reseatOrder struct {
	Group uint64
	multiraft.Seam
	// Roster is what the definitions' roster becomes, for group zero.
	Roster *roster `json:",omitempty"`
}

type recoveryAnswer struct {
	Failure   string     `json:",omitempty"`
	Inventory *inventory `json:",omitempty"`
}

// inventory is what one node has.
type inventory struct {
	Roster *roster
	// Connected are the members that it is in touch with.
	Connected []uint64
	// Applied is the index of its definitions.
	Applied uint64
	// Replicas, and the messages that are Ready in them, go by group.
	Replicas map[uint64]multiraft.Position
	Ready    map[uint64]int64
	// Terms are the Raft terms of the leaders that it has known, whether or not it has a replica.
	Terms map[uint64]uint64
}

// requestRecovery has a member, which may be this node, carry out a request.
func (c *Cluster) requestRecovery(ctx context.Context, m member, request recoveryRequest) (answer recoveryAnswer, err error) {
	if m.ID == c.Self() {
		answer.Inventory, err = c.executeRecovery(ctx, request)
		return answer, err
	}
	if err := recoveryCall.send(ctx, c.node, c.addressOf(m), m.ID, request, &answer); err != nil {
		return answer, err
	}
	if answer.Failure != "" {
		return answer, errors.New(answer.Failure)
	}
	if answer.Inventory != nil && answer.Inventory.Roster == nil {
		return answer, errors.New("its answer has no roster")
	}
	return answer, nil
}

func (c *Cluster) serveRecovery(conn net.Conn, _ transport.Hello) {
	var request recoveryRequest
	if recoveryCall.receive(conn, &request) != nil {
		return
	}
	own, err := c.executeRecovery(c.life, request)
	answer := recoveryAnswer{Inventory: own}
	if err != nil {
		answer.Failure = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer) // the other side reports that it heard nothing
}

// executeRecovery carries out a request on this node.
func (c *Cluster) executeRecovery(ctx context.Context, request recoveryRequest) (*inventory, error) {
	switch {
	case c.broker.Load() == nil: // its queues are not open yet
		return nil, errors.New("it is still starting")
	case request.Inventory != nil:
		return c.inventory(ctx, *request.Inventory)
	case request.Fence != nil:
		return nil, c.raiseFence(request.Fence)
	case request.Discard != nil:
		return nil, c.quorum.Discard(request.Discard.Group, request.Discard.Last, request.Discard.LastTerm)
	case request.Reseat != nil && request.Reseat.Group != definitionsGroup:
		return nil, c.quorum.Reseat(request.Reseat.Group, request.Reseat.Seam)
	case request.Reseat != nil && request.Reseat.Roster != nil:
		order := request.Reseat
		return nil, c.definitions.group.Reseat(order.Seam, func() error { return c.imposeRoster(order.Index(), order.Roster) })
	}
	return nil, errors.New("it does not know the request")
}

func (c *Cluster) inventory(ctx context.Context, applied uint64) (_ *inventory, err error) {
	own := &inventory{Ready: map[uint64]int64{}, Terms: c.gateway.Terms()}
	own.Applied, err = c.awaitApplied(ctx, applied)
	if err != nil {
		return nil, err
	}
	own.Replicas, err = c.engine.Positions()
	if err != nil {
		return nil, err
	}
	for group := range own.Replicas {
		own.Ready[group] = c.quorum.Ready(group)
	}
	own.Roster = c.roster.Load()
	for _, m := range own.Roster.Members {
		if c.engine.Live(m.ID) {
			own.Connected = append(own.Connected, m.ID)
		}
	}
	return own, nil
}

// awaitApplied returns the index of the definitions once that is at least index, and their queues are open.
func (c *Cluster) awaitApplied(ctx context.Context, index uint64) (uint64, error) {
	var applied uint64
	caughtUp := func() bool {
		c.definitions.applying.Lock() // a change opens its queues under this lock
		defer c.definitions.applying.Unlock()
		applied = c.config.Definitions.Applied()
		return applied >= index
	}
	if c.await(caughtUp, ctx.Done(), appliedWait) {
		return applied, nil
	}
	if err := cmp.Or(ctx.Err(), c.life.Err()); err != nil {
		return 0, err
	}
	return 0, fmt.Errorf("it has not caught up with the definitions within %v", appliedWait)
}

// imposeRoster writes a roster into the definitions at index, while group zero is shut.
func (c *Cluster) imposeRoster(index uint64, agreed *roster) error {
	d := c.definitions
	d.applying.Lock()
	defer d.applying.Unlock()
	// The entries that were just applied may have changed it, but the survivors are members in any case.
	next := storedRoster(d).limitedTo(agreed.cutoff())
	for _, m := range agreed.Members {
		if next.byID(m.ID).ID == 0 {
			next = next.with(m)
		}
	}
	next.Version = max(next.Version, agreed.Version) + 1
	if _, err := c.config.Definitions.Apply(index, []meta.Command{next.command()}); err != nil {
		return err
	}
	d.afterApply(index)
	return nil
}
