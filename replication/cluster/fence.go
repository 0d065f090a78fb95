package cluster

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// cutoff says which members were dropped: all ids up to LastID but those in Kept.
type cutoff struct {
	LastID uint64   `json:"last_id"`
	Kept   []uint64 `json:"kept"`
}

func (k *cutoff) drops(id uint64) bool { return id <= k.LastID && !slices.Contains(k.Kept, id) }

func (r *roster) cutoff() cutoff {
	k := cutoff{LastID: r.LastID}
	for _, m := range r.Members {
		k.Kept = append(k.Kept, m.ID)
	}
	return k
}

// limitedTo returns a copy of r without the members that k drops.
func (r *roster) limitedTo(k cutoff) *roster {
	next := *r
	next.LastID = max(r.LastID, k.LastID)
	next.Members = slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool { return k.drops(m.ID) })
	return &next
}

// fence is a survivor's record of a forced recovery. It holds from before the
// definitions can change, so it is laid over every roster that the node uses.
type fence struct {
	cutoff
	// Lost has the addresses of the dropped members by name. They are called until CallUntil.
	Lost      map[string]string `json:"lost"`
	CallUntil time.Time         `json:"call_until"`
}

// over returns r without the members that f, which may be nil, drops. In a roster
// from before the recovery the others are Away, so that none takes a lease on
// definitions that another survivor is about to replace.
func (f *fence) over(r *roster) *roster {
	if f == nil {
		return r
	}
	next := r.limitedTo(f.cutoff)
	if r.LastID < f.LastID {
		for i := range next.Members {
			next.Members[i].Away = true
		}
	}
	return next
}

// raiseFence durably cuts this node off from the members that f drops.
func (c *Cluster) raiseFence(f *fence) error {
	err := c.amendIdentity(func(id *identity) error {
		own := id.Fence.over(c.roster.Load()).cutoff()
		keepsADroppedMember := slices.ContainsFunc(f.Kept, own.drops)
		if f.drops(id.ID) || keepsADroppedMember {
			return errors.New("it has taken part in a recovery with other survivors")
		}
		id.Fence = f.following(id.Fence)
		return nil
	})
	if err != nil {
		return err
	}
	c.log.Warn("the cluster is being recovered by force", "dropped", f.Lost)
	c.definitions.applying.Lock()
	defer c.definitions.applying.Unlock()
	c.adopt(c.roster.Load())
	return nil
}

// following returns f with the lost members of an earlier fence, which may be nil.
func (f *fence) following(earlier *fence) *fence {
	next := &fence{cutoff: f.cutoff, Lost: map[string]string{}, CallUntil: time.Now().Add(callLostFor)}
	if earlier != nil {
		maps.Copy(next.Lost, earlier.Lost)
	}
	maps.Copy(next.Lost, f.Lost)
	return next
}
