package shard

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
)

const (
	// service takes a handoverID in JSON, and answers true if this node has switched to it.
	service = "shards"
	// askTimeout is how long a node that seems to be running has to answer.
	askTimeout  = time.Second
	maxQuestion = 4 << 10
)

// Peers connects the members of a cluster.
type Peers interface {
	Handle(service string, serve func(net.Conn))
	Dial(ctx context.Context, node, service string) (net.Conn, error)
}

// answer serves another node's ask.
func (s *Shards) answer(conn net.Conn) {
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(askTimeout)); err != nil {
		return
	}
	var id handoverID
	if err := json.NewDecoder(io.LimitReader(conn, maxQuestion)).Decode(&id); err != nil {
		return
	}
	_ = json.NewEncoder(conn).Encode(s.hasSwitched(id)) // the other node asks again
}

func (s *Shards) hasSwitched(id handoverID) bool {
	return s.broker.HasSwitched(id.VHost, id.Name, id.Generation)
}

// ask reports whether another node has switched. One that does not answer has not.
func (s *Shards) ask(node string, id handoverID) (switched bool) {
	ctx, cancel := context.WithTimeout(s.life, askTimeout)
	defer cancel()
	conn, err := s.peers.Dial(ctx, node, service)
	if err != nil {
		return false
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(askTimeout)); err != nil {
		return false
	}
	if err := json.NewEncoder(conn).Encode(id); err != nil {
		return false
	}
	err = json.NewDecoder(conn).Decode(&switched)
	return err == nil && switched
}

// lagging names the running nodes that have not switched. The others need not
// be waited for, since the shards will refuse what they routed by an old ring.
func (s *Shards) lagging(id handoverID) []string {
	cluster := s.broker.Cluster()
	if cluster == nil {
		if s.hasSwitched(id) {
			return nil
		}
		return []string{"this node"}
	}
	names := inParallel(cluster.Nodes(), func(n broker.Node) string {
		var lags bool
		if n.ID == cluster.Self() {
			lags = !s.hasSwitched(id)
		} else {
			lags = n.Running && !s.ask(n.Name, id)
		}
		if lags {
			return "node " + n.Name
		}
		return ""
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func inParallel[In, Out any](items []In, do func(In) Out) []Out {
	results := make([]Out, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { results[i] = do(item) })
	}
	all.Wait()
	return results
}
