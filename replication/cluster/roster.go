package cluster

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/feature"
)

// roster is the value of broker.MembersParameter. It is never modified in place.
type roster struct {
	// Version rises by one with each change, and any other change is ignored.
	Version uint64 `json:"version"`
	LastID  uint64 `json:"last_id"`
	// Founder is the home of the classic queues that name none, because they date from when it ran alone.
	Founder string   `json:"founder"`
	Members []member `json:"members"`
	// Features are in force, and only ever grow.
	Features feature.Set `json:"features,omitempty"`
}

type member struct {
	ID      uint64 `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address"`
	// Token tells a join that is repeated from one by another data directory.
	Token   string `json:"token"`
	Drained bool   `json:"drained,omitempty"`
	// Away says that a majority has lost touch with it, and Abandoned that its transient queues are deleted (see away.go).
	Away      bool `json:"away,omitempty"`
	Abandoned bool `json:"abandoned,omitempty"`
}

// find returns the zero member, whose ID is zero, if none matches.
func (r *roster) find(matches func(member) bool) member {
	if i := slices.IndexFunc(r.Members, matches); i >= 0 {
		return r.Members[i]
	}
	return member{}
}

func (r *roster) byID(id uint64) member { return r.find(func(m member) bool { return m.ID == id }) }
func (r *roster) byName(name string) member {
	return r.find(func(m member) bool { return m.Name == name })
}

// hasDropped reports whether id was a member's once, and is no longer.
func (r *roster) hasDropped(id uint64) bool { return id != 0 && id <= r.LastID && r.byID(id).ID == 0 }

func (r *roster) without(name string) *roster {
	next := *r
	next.Members = slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool { return m.Name == name })
	return &next
}

// with returns a copy of r in which m replaces any member of the same name.
func (r *roster) with(m member) *roster {
	next := r.without(m.Name)
	next.Members = append(next.Members, m)
	next.LastID = max(r.LastID, m.ID)
	slices.SortFunc(next.Members, func(a, b member) int { return cmp.Compare(a.ID, b.ID) })
	return next
}

func (r *roster) command() meta.Command {
	value, _ := json.Marshal(r) // it always encodes
	return meta.Put(meta.Parameter{Name: broker.MembersParameter, Value: value})
}

// storedRoster returns the roster in the definitions, which is empty if there is none.
func storedRoster(definitions meta.Log) (r *roster) {
	definitions.View(func(s *meta.State) { r = rosterIn(s) })
	return r
}

func rosterIn(s *meta.State) *roster {
	r := new(roster)
	p, _ := s.Parameter("", "", broker.MembersParameter)
	_ = json.Unmarshal(p.Value, r) // only command writes it
	return r
}
