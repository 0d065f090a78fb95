package claims

import (
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// VHost is where adopted queues go. In one that exists, a policy could expire
// their messages, and its users could read what was another vhost's.
const VHost = "recovered"

// Adopt returns a definitions file for a node that runs alone. It has all that is
// durable in the present one, and a queue for each of the ids. It is built at draft.
func (c Claims) Adopt(draft string, ids []uint64, lastStored uint64) (file []byte, err error) {
	next := c.Next(lastStored)
	lineage := meta.Lineage{ID: next.ID, Starts: next.Starts, LastQueueID: next.LastQueueID + idMargin}
	var existing, objects []meta.Object
	if c.state != nil {
		existing = c.state.Objects()
	}
	var administrators []string
	for _, o := range existing {
		switch def := o.(type) {
		case meta.Parameter:
			if def.VHost == "" && def.Name == meta.MembersParameter {
				continue
			}
		case meta.User:
			if slices.Contains(def.Tags, "administrator") {
				administrators = append(administrators, def.Name)
			}
		case meta.Queue:
			if !c.Own() { // under its old id it would claim messages that were never its own
				lineage.LastQueueID++
				def.ID = lineage.LastQueueID
				o = def
			}
		}
		objects = append(objects, o)
	}
	if len(ids) > 0 {
		objects = append(objects, meta.VHost{Name: VHost, Description: "Messages that no definition claimed"})
		for _, user := range administrators {
			objects = append(objects, Permission(user))
		}
	}
	for _, id := range ids {
		objects = append(objects, meta.Queue{ID: id, VHost: VHost, Name: c.AdoptedName(id), Type: meta.FallbackQueueType, Durable: true})
	}
	return meta.Compose(draft, lineage, objects)
}

// AdoptedName returns what Adopt calls a queue.
func (c Claims) AdoptedName(id uint64) string {
	name := fmt.Sprintf("recovered-%d", id)
	for n := 2; c.state != nil; n++ {
		if _, taken := c.state.Queue(VHost, name); !taken {
			break
		}
		name = fmt.Sprintf("recovered-%d-%d", id, n)
	}
	return name
}

// Permission lets a user do anything with the adopted queues.
func Permission(user string) meta.Permission {
	return meta.Permission{User: user, VHost: VHost, Configure: ".*", Write: ".*", Read: ".*"}
}
