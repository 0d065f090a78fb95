package quorum

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// Placement implements remote.Backend.
func (l *leader) Placement() queue.Placement {
	t := l.owner.typ
	status := l.group.Status()
	placement := queue.Placement{Term: status.Term, Commit: status.Applied}
	for _, n := range t.config.Nodes() {
		voter := slices.Contains(status.Voters, n.ID)
		if !voter && !slices.Contains(status.Learners, n.ID) {
			continue
		}
		replica := queue.Replica{Node: n.Name, Voter: voter, Online: t.config.Engine.Live(n.ID), Stored: status.Stored[n.ID]}
		placement.Replicas = append(placement.Replicas, replica)
	}
	return placement
}

// Members implements remote.Backend.
func (l *leader) Members() []uint64 {
	status := l.group.Status()
	return slices.Concat(status.Voters, status.Learners)
}

// Rearrange implements remote.Backend. Raft ignores a change while another is under
// way, and gives up a transfer that takes too long. So this asks again whenever the
// group's status is renewed, until that shows the change.
func (l *leader) Rearrange(change queue.Rearrangement, cancel <-chan struct{}) error {
	name := change.Add + change.Remove + change.Lead
	n, found := l.owner.typ.node(func(n Node) bool { return n.Name == name })
	if !found {
		return fmt.Errorf("the cluster has no node '%s'", name)
	}
	timeout := time.After(rearrangeTimeout)
	for {
		changed := l.group.Changed()
		done, err := l.askFor(change, n)
		if done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-l.resigned:
			return remote.ErrResigned
		case <-cancel:
			return queue.ErrUnavailable
		case <-timeout:
			return fmt.Errorf("the change was not committed within %v", rearrangeTimeout)
		}
	}
}

// askFor asks the group once for a change that concerns n, unless that is done.
func (l *leader) askFor(change queue.Rearrangement, n Node) (done bool, err error) {
	config := &l.owner.typ.config
	status := l.group.Status()
	voter := slices.Contains(status.Voters, n.ID)
	member := voter || slices.Contains(status.Learners, n.ID)
	added := change.Add != "" && member
	removed := change.Remove != "" && !member
	leads := change.Lead != "" && n.ID == config.Self
	switch {
	case added, removed, leads:
		return true, nil
	case change.Remove == "" && !config.Engine.Live(n.ID):
		return false, fmt.Errorf("node '%s' is down", n.Name)
	case change.Add != "":
		l.group.Add(n.ID)
	case change.Lead != "" && !voter:
		return false, fmt.Errorf("node '%s' has no replica that votes", n.Name)
	case change.Lead != "":
		l.group.Transfer(n.ID, nil)
	case voter && len(status.Voters) == 1:
		return false, errors.New("the last replica cannot be removed")
	case n.ID == config.Self:
		l.group.Transfer(0, nil) // the next leader is asked again
	default:
		l.group.Remove(n.ID)
	}
	return false, nil
}

func (t *Type) node(matches func(Node) bool) (Node, bool) {
	nodes := t.config.Nodes()
	if i := slices.IndexFunc(nodes, matches); i >= 0 {
		return nodes[i], true
	}
	return Node{}, false
}

// HandOver asks this node's leaders to pass the lead on, and returns how many
// of them have a fit node to pass it to.
func (t *Type) HandOver() (leading int) {
	fit := map[uint64]bool{}
	for _, n := range t.config.Nodes() {
		fit[n.ID] = t.fit(n) && n.ID != t.config.Self
	}
	isFit := func(id uint64) bool { return fit[id] }
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.queues {
		g := r.currentGroup()
		if g == nil {
			continue
		}
		if status := g.Status(); status.Leader == t.config.Self && slices.ContainsFunc(status.Voters, isFit) {
			g.Transfer(0, isFit)
			leading++
		}
	}
	return leading
}
