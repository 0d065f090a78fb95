package broker

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

const (
	// ReplicasArgument makes a hash exchange that of a sharded queue, and says
	// how many replicas each shard gets.
	ReplicasArgument = "x-shard-replicas"
	// HandoverComponent holds a Handover under the name of each sharded queue. It is internal.
	HandoverComponent = "internal-shard-handover"
)

// IsSharded reports whether an exchange is that of a sharded queue.
func IsSharded(def meta.Exchange) bool {
	return def.Type == route.RingKind && def.Arguments[ReplicasArgument] != nil
}

// Stage is how far a Handover has got. It has nothing to do with an exchange's stage.
type Stage string

// The stages, in their order.
const (
	// Switching waits until no node routes by the previous ring.
	Switching Stage = "switching"
	// Draining waits until the previous ring's messages are settled.
	Draining Stage = "draining"
	// Steady means that no handover is under way.
	Steady Stage = ""
)

// Handover is a sharded queue's latest change of ring.
type Handover struct {
	// Generation is the epoch of the next ring. It counts the rings, from 1.
	Generation uint32    `json:"generation"`
	Stage      Stage     `json:"stage,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	// Previous and Next hold the weights of the two rings, by queue.
	Previous map[string]int `json:"previous,omitempty"`
	Next     map[string]int `json:"next,omitempty"`
}

// ParseHandover takes a parameter of HandoverComponent, or the zero one.
func ParseHandover(p meta.Parameter) Handover {
	h := Handover{Generation: 1}
	_ = json.Unmarshal(p.Value, &h) // only the broker writes it
	return h
}

// Givers lists the shards that give up keys, sorted.
func (h *Handover) Givers() []string {
	if len(h.Next) > len(h.Previous) {
		return slices.Sorted(maps.Keys(h.Previous))
	}
	return without(h.Previous, h.Next)
}

// Takers lists the shards that take keys, sorted. None is among the Givers.
func (h *Handover) Takers() []string {
	if len(h.Next) > len(h.Previous) {
		return without(h.Next, h.Previous)
	}
	return slices.Sorted(maps.Keys(h.Next))
}

// Leavers lists the shards that are deleted at the end, sorted.
func (h *Handover) Leavers() []string { return without(h.Previous, h.Next) }

func without(all, some map[string]int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return some[name] != 0 })
}

// TakingShards returns the ids of the shards that are taking keys in a handover,
// and so hold back the messages of those keys.
func TakingShards(s *meta.State) map[uint64]bool {
	ids := map[uint64]bool{}
	for vhost := range s.VHosts() {
		for p := range s.Parameters(vhost.Name) {
			if p.Component != HandoverComponent {
				continue
			}
			h := ParseHandover(p)
			for _, name := range h.Takers() {
				if q, found := s.Queue(vhost.Name, name); found && h.Stage != Steady {
					ids[q.ID] = true
				}
			}
		}
	}
	return ids
}
