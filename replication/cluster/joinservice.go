package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	joinService = "join"
	// maxJoinMessage has room for a roster of thousands.
	maxJoinMessage = 1 << 20
)

var joinCall = jsonCall{service: joinService, timeout: 3 * submitTimeout, maxSize: maxJoinMessage}

type joinRequest struct {
	// Member is nil if the sender only asks how the node stands.
	Member *member
	// Former is the id that it had before it lost its Raft state, or zero.
	Former uint64 `json:",omitempty"`
}

type joinAnswer struct {
	// Formed says that the answering node is a member. If not, HasQueues
	// decides who founds the cluster.
	Formed, HasQueues bool
	Features          feature.Set `json:",omitempty"` // the answering node's own
	Refusal           string
	Cluster           string
	Names             []string // of the members
	Roster            *roster  // once the join has succeeded
	// from is the name that the answering node greeted with.
	from string
}

func askToJoin(ctx context.Context, from *transport.Node, address string, request joinRequest) (joinAnswer, error) {
	conn, peer, err := from.Dial(ctx, address, joinService, 0)
	if err != nil {
		return joinAnswer{}, err
	}
	answer := joinAnswer{from: peer.Name}
	err = joinCall.exchange(ctx, conn, request, &answer)
	return answer, err
}

func (c *Cluster) serveJoin(conn net.Conn, from transport.Hello) {
	var request joinRequest
	if joinCall.receive(conn, &request) != nil {
		return
	}
	id := c.identity.Load()
	answer := joinAnswer{Formed: id.Cluster != "", HasQueues: c.hasQueues(), Features: c.ownFeatures(), Cluster: id.Cluster}
	for _, m := range c.roster.Load().Members {
		answer.Names = append(answer.Names, m.Name)
	}
	if request.Member != nil && c.serving.Load() {
		answer.Roster, answer.Refusal = c.addMember(request, from)
	}
	_ = json.NewEncoder(conn).Encode(answer) // the other side asks again
}

// addMember returns the roster with the sender on it, or else a refusal, which is
// final. If it returns neither, the sender should ask again.
func (c *Cluster) addMember(request joinRequest, from transport.Hello) (next *roster, refusal string) {
	m := request.Member
	err := c.changeRoster(func(r *roster) (*roster, error) {
		if r.LastID < c.Self() {
			return nil, errors.New("this node is still joining")
		}
		if err := c.checkNewMember(r, request, from); err != nil {
			refusal = err.Error()
			return nil, err
		}
		next = r
		if !r.hasJoined(m) {
			next = r.with(member{ID: r.LastID + 1, Name: m.Name, Address: m.Address, Token: m.Token})
		}
		return next, nil
	})
	if err != nil {
		return nil, refusal
	}
	return next, ""
}

// hasJoined reports whether an earlier try of the same join succeeded, and only its answer was lost.
func (r *roster) hasJoined(m *member) bool { return r.byName(m.Name).Token == m.Token }

// checkNewMember returns why the sender of a request may not be on r.
func (c *Cluster) checkNewMember(r *roster, request joinRequest, from transport.Hello) error {
	m := request.Member
	namesake := r.byName(m.Name)
	switch {
	case m.Name == "" || m.Address == "" || m.Token == "":
		return errors.New("a member needs a name, an address and a token")
	case !feature.Set(from.Features).Has(r.Features): // they came into force after its greeting
		return errTooOld(r, from)
	case r.hasJoined(m):
		return nil
	case r.hasDropped(request.Former):
		// Its queues may have gone on without it, and it would lead its old replicas beside them.
		return errDropped(m.Name)
	case namesake.ID != 0 && c.engine.Live(namesake.ID):
		return fmt.Errorf("the name '%s' is in use by a running member at %s", m.Name, namesake.Address)
	}
	return nil
}
