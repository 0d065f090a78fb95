// Package loss describes what it costs a cluster to give members up. The
// cluster writes a Report, the HTTP API sends it and ctl prints it.
//
// The package has no goroutines and no locks.
package loss

import (
	"fmt"
	"strings"
)

// Report is what forgetting a node, or recovering a cluster, did or would do.
type Report struct {
	// Done is false if nothing was changed.
	Done      bool     `json:"done"`
	Survivors []string `json:"survivors"`
	Dropped   []Node   `json:"dropped"`
	// DefinitionsFrom is set if the definitions lost their majority. It names the node whose copy counts.
	DefinitionsFrom string `json:"definitions_from,omitempty"`
	// QuorumQueues are those without a majority, and ClassicQueues those of the dropped nodes.
	QuorumQueues  []QuorumQueue  `json:"quorum_queues"`
	ClassicQueues []ClassicQueue `json:"classic_queues"`
}

// Node is a member that is given up.
type Node struct {
	Name string `json:"name"`
	// Reason says why it counts as lost, unless it was named.
	Reason string `json:"reason,omitempty"`
}

// Queue names a queue.
type Queue struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
}

func (q Queue) String() string { return fmt.Sprintf("'%s' in vhost '%s'", q.Name, q.VHost) }

// ClassicQueue is deleted with its node.
type ClassicQueue struct {
	Queue
	Node string `json:"node"`
}

// Outcome is what becomes of a quorum queue without a majority.
type Outcome string

// The outcomes.
const (
	// Continues means that it goes on from one replica, which may lack confirmed messages.
	Continues Outcome = "continues"
	// Empty means that no replica survives, and it starts again with no message.
	Empty Outcome = "empty"
	// Waits means that it stays down, since a member that does not answer may have a later replica.
	Waits Outcome = "waits"
)

// QuorumQueue has no majority left.
type QuorumQueue struct {
	Queue
	Outcome Outcome `json:"outcome"`
	// Node is where it goes on, and Messages about how many it has there.
	Node     string `json:"node,omitempty"`
	Messages int64  `json:"messages"`
}

// Lines words the report for people.
func (r *Report) Lines() (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if r.DefinitionsFrom != "" {
		add("The cluster goes on with %s.", strings.Join(r.Survivors, ", "))
		for _, n := range r.Dropped {
			add("Node %s is dropped for good: %s.", n.Name, n.Reason)
		}
		add("The definitions are those of %s. Changes that no survivor received are undone, and a queue that was declared in one is gone with its messages.", r.DefinitionsFrom)
	}
	for _, q := range r.QuorumQueues {
		switch q.Outcome {
		case Continues:
			add("Quorum queue %s goes on from its replica on %s, which has about %d messages. It may lack confirmed messages, and repeat acknowledged ones.", q.Queue, q.Node, q.Messages)
		case Empty:
			add("Quorum queue %s has no surviving replica, and starts empty.", q.Queue)
		case Waits:
			add("Quorum queue %s stays down, since a member that does not answer may have a later replica. Forget that one by force too, or run recover_cluster once it is back.", q.Queue)
		}
	}
	for _, q := range r.ClassicQueues {
		add("Classic queue %s is deleted, with its messages on %s.", q.Queue, q.Node)
	}
	return lines
}
