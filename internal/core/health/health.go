// Package health says whether a node is live and ready, and why not. The probes,
// RabbitMQ's checks, the metrics and the doctor all read one [Status], so they agree.
//
// A node is live while it makes progress, and ready while it can confirm. A resource
// alarm leaves it ready: a load balancer that took it out would also keep away the
// consumers that can end the alarm.
//
// Whoever fills in a Status must wait for no disk, no other node, and no lock
// that is held across either. The package starts no goroutine and takes no lock.
package health

import (
	"slices"
	"strings"
	"time"
)

// Reason is why a node is not ready. Its text is a label of the metrics, and is kept between releases.
type Reason string

// The reasons.
const (
	Starting Reason = "starting"
	Stopping Reason = "stopping"
	Stuck    Reason = "stuck"
	Minority Reason = "minority"
	// Fenced is a node that reaches a majority, and has no lease on the definitions all the same.
	Fenced  Reason = "fenced"
	Drained Reason = "drained"
)

var explanations = map[Reason]string{
	Starting: "starting: it recovers its store, or waits for its cluster to form",
	Stopping: "stopping",
	Stuck:    "stuck: its disk does not answer",
	Minority: "out of touch with a majority of its cluster",
	Fenced:   "fenced: a majority has not confirmed that its definitions are current",
	Drained:  "drained for maintenance",
}

// Explain completes the sentence "The node is".
func (r Reason) Explain() string { return explanations[r] }

// Status is a node's own view of itself and its cluster.
type Status struct {
	NotReady []Reason
	// Stalled is how long the disk or the log has stood still with work to do.
	Stalled time.Duration
	// Peers are the other members. A node that runs alone, or is starting, has none.
	Peers []Peer
	// Leader is the node that leads the definitions, or empty.
	Leader string
	Damage Damage
}

// Peer is another member, as a node sees it.
type Peer struct {
	Name      string `json:"name"`
	Address   string `json:"peer_addr"`
	Connected bool   `json:"connected"`
	// Relayed says that it is connected only through a third node.
	Relayed bool `json:"relayed"`
	// Slow says that its disk stood still when it was last heard.
	Slow bool `json:"slow"`
}

// Damage is what a node has found wrong with its files since it started.
type Damage struct {
	LostMessages int64 `json:"lost_messages"`
	// MendedMessages were replaced with another replica's copies.
	MendedMessages int64 `json:"mended_messages"`
	MendedBytes    int64 `json:"mended_bytes"`
	RebuiltIndexes int64 `json:"rebuilt_indexes"`
	SetAsideFiles  int64 `json:"set_aside_files"`
	// DamagedMessages were found by the scrub, and are still queued with no intact copy on the node.
	DamagedMessages int64 `json:"damaged_messages"`
	// Rewritten records were wrong on the disk, and the scrub wrote them again from memory.
	Rewritten int64 `json:"rewritten"`
}

// Is reports whether a reason holds.
func (s *Status) Is(r Reason) bool { return slices.Contains(s.NotReady, r) }

// Live reports whether the node makes progress.
func (s *Status) Live() bool { return !s.Is(Stuck) }

// Ready reports whether the node should be given clients.
func (s *Status) Ready() bool { return len(s.NotReady) == 0 }

// Explain returns a sentence with all reasons but those to ignore, or "" if there is none.
func (s *Status) Explain(ignore ...Reason) string {
	var parts []string
	for _, r := range s.NotReady {
		if !slices.Contains(ignore, r) {
			parts = append(parts, r.Explain())
		}
	}
	if parts == nil {
		return ""
	}
	return "The node is " + strings.Join(parts, "; and ")
}
