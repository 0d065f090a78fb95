package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Describe returns the events of one change of a definition, with no actor. was is
// what the object replaced, or nil.
func Describe(change meta.Change, was meta.Object) []Event {
	pick := func(made, deleted string) string {
		if change.Deleted {
			return deleted
		}
		return made
	}
	var e Event
	switch o := change.Object.(type) {
	case meta.Queue:
		e = Event{Type: pick("queue.created", "queue.deleted"), VHost: o.VHost, Name: o.Name, Details: map[string]any{
			"type": o.Type, "durable": o.Durable, "auto_delete": o.AutoDelete, "exclusive": o.Owner != 0,
		}}
		e.ClassifyBy(&o)
		noteArguments(&e, o.Arguments)
		if o.Deletion != nil { // it was deleted before, and kept for an undo
			if !change.Deleted {
				return nil
			}
			e.Type = "queue.freed"
		}
	case meta.Exchange:
		e = Event{Type: pick("exchange.created", "exchange.deleted"), VHost: o.VHost, Name: o.Name, Class: Topology, Details: map[string]any{
			"type": o.Type, "durable": o.Durable, "auto_delete": o.AutoDelete, "internal": o.Internal,
		}}
		noteArguments(&e, o.Arguments)
	case meta.Binding:
		kind := meta.KindQueue
		if o.ToExchange {
			kind = meta.KindExchange
		}
		e = Event{Type: pick("binding.created", "binding.deleted"), VHost: o.VHost, Name: o.Destination, Class: Topology, Details: map[string]any{
			"source_name": o.Source, "destination_kind": string(kind), "routing_key": o.Key,
		}}
		noteArguments(&e, o.Arguments)
	case meta.VHost:
		e = Event{Type: pick("vhost.created", "vhost.deleted"), VHost: o.Name, Name: o.Name, Details: map[string]any{
			"description": o.Description, "tags": append([]string{}, o.Tags...), "default_queue_type": o.DefaultQueueType,
		}}
		if was != nil && !change.Deleted {
			e.Type = "vhost.updated"
		}
	case meta.User:
		if !change.Deleted {
			return describeUser(o, was)
		}
		e = Event{Type: "user.deleted", Name: o.Name}
	case meta.Permission:
		e = Event{Type: pick("permission.created", "permission.deleted"), VHost: o.VHost, Name: o.User, Details: map[string]any{
			"configure": o.Configure, "write": o.Write, "read": o.Read,
		}}
	case meta.TopicPermission:
		e = Event{Type: pick("topic.permission.created", "topic.permission.deleted"), VHost: o.VHost, Name: o.User, Details: map[string]any{
			"exchange": o.Exchange, "write": o.Write, "read": o.Read,
		}}
	case meta.Policy:
		e = Event{Type: pick("policy.set", "policy.cleared"), VHost: o.VHost, Name: o.Name, Details: map[string]any{
			"pattern": o.Pattern, "apply-to": o.ApplyTo, "priority": int64(o.Priority), "definition": fromJSON(o.Definition), "operator": o.Operator,
		}}
		if o.Operator && change.Deleted {
			e.Type = "operator.policy.cleared"
		}
	case meta.Parameter:
		e = Event{Type: pick("parameter.set", "parameter.cleared"), VHost: o.VHost, Name: o.Name}
		e.Note("component", cmp.Or(o.Component, "global"))
		if value := harmlessValue(o); value != nil {
			e.Note("value", value)
		}
	default:
		return nil
	}
	return []Event{e}
}

// ClassifyBy gives an event the class of what happens to a queue and its bindings, if that costs no message.
func (e *Event) ClassifyBy(q *meta.Queue) {
	e.Class = Topology
	e.Routine = q.Owner != 0 || q.AutoDelete
	if e.Routine || !q.Durable {
		e.Class = Temporary
	}
}

func noteArguments(e *Event, arguments wire.Table) {
	if len(arguments) > 0 {
		e.Note("arguments", arguments)
	}
}

func describeUser(user meta.User, was meta.Object) (events []Event) {
	add := func(kind string, details map[string]any) {
		events = append(events, Event{Type: kind, Name: user.Name, Details: details})
	}
	old, existed := was.(meta.User)
	switch {
	case !existed:
		add("user.created", nil)
	case bytes.Equal(old.PasswordHash, user.PasswordHash) && old.Algorithm == user.Algorithm:
	case len(user.PasswordHash) == 0:
		add("user.password.cleared", nil)
	default:
		add("user.password.changed", nil)
	}
	if !slices.Equal(old.Tags, user.Tags) {
		add("user.tags.set", map[string]any{"tags": append([]string{}, user.Tags...)})
	}
	if !maps.Equal(old.Limits, user.Limits) {
		limits := wire.Table{}
		for name, limit := range user.Limits {
			limits[name] = int64(limit)
		}
		add("user.limits.set", map[string]any{"limits": limits})
	}
	return events
}

// harmlessKeys are those of a parameter's value that hold no secret: limits, and the ends of links.
var harmlessKeys = []string{
	"max-connections", "max-queues", "ack-mode", "queue", "exchange",
	"src-queue", "src-exchange", "src-exchange-key", "src-delete-after", "dest-queue", "dest-exchange", "dest-exchange-key",
}

// harmlessValue returns as much of a parameter as may be shown, or nil. A global one may hold anything.
func harmlessValue(p meta.Parameter) any {
	value := fromJSON(p.Value)
	if p.Component == "" && p.Name == meta.ClusterNameParameter {
		return value
	}
	fields, _ := value.(wire.Table)
	maps.DeleteFunc(fields, func(key string, _ any) bool { return !slices.Contains(harmlessKeys, key) })
	if p.Component == "" || len(fields) == 0 {
		return nil
	}
	return fields
}

func fromJSON(text json.RawMessage) any {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it was checked when it was set
	return wire.FromJSON(value)
}
