// Package audit records who did what: each [Event] goes to the log, and into a
// bounded [Trail] that outlasts a restart. The node that carries out a request
// records it, so a cluster has each event once.
//
// # Invariants
//
//  1. No event holds a secret. [Describe] names each field that it takes from a
//     definition, and takes no password, hash, URI or unknown value.
//  2. Recording needs no disk. The trail is in memory, and its files follow.
//  3. What clients can cause in floods pushes out only events of its own [Class].
//  4. The files never take the room that the store needs to free some.
//
// # Goroutines
//
// A Trail has one that writes its files, and at times one that syncs them. Close stops both.
//
// Trail.mu is a leaf, and is never held across I/O.
package audit

import (
	"log/slog"
	"maps"
	"slices"
)

// Actor is who did something.
type Actor struct {
	User string `json:"user"`
	// Source is the client's address, if it has one.
	Source string `json:"source,omitempty"`
	// Via is "amqp", "http", "ctl" or "broker".
	Via string `json:"via"`
}

// The actors that are no user, under RabbitMQ's names for them.
var (
	// Broker acts by itself: at start-up, on a timer, or because of another change.
	Broker = Actor{User: "rmq-internal", Via: "broker"}
	// Owner is whoever can reach the node's control socket.
	Owner = Actor{User: "rmq-cli", Via: "ctl"}
)

// Class is the part of a Trail that an event goes to.
type Class uint8

// The classes.
const (
	// Notable is all that the others are not: purges, losses, users, policies and the like.
	Notable Class = iota
	// Topology is the coming and going of queues, exchanges and bindings that cost no message.
	Topology
	// Temporary is the same for transient, exclusive and auto-delete queues. A client's must cost no
	// write, so they reach their file only along with another event, or at a clean stop.
	Temporary
	// Access is refused logins, and connections and channels that the broker closed by itself.
	Access
	// Taken is gets over HTTP, by which some clients consume.
	Taken

	classCount
)

// Event is one thing that was done.
type Event struct {
	// Time is in Unix milliseconds. It and Node are set by Trail.Record.
	Time int64  `json:"time"`
	Node string `json:"node"`
	// Type is the routing key on the event exchange, such as "queue.purged".
	Type  string `json:"type"`
	VHost string `json:"vhost,omitempty"`
	Name  string `json:"name,omitempty"`
	Actor
	// Messages is how many were purged, deleted or moved, where that has a meaning.
	Messages *int64 `json:"messages,omitempty"`
	// Details has RabbitMQ's names for what it has too. Its values are those of a wire.Table, or lists of strings.
	Details map[string]any `json:"details,omitempty"`

	Class Class `json:"-"`
	// Routine has a Temporary event logged only at the debug level.
	Routine bool `json:"-"`
}

// Note sets a detail.
func (e *Event) Note(name string, value any) {
	if e.Details == nil {
		e.Details = map[string]any{}
	}
	e.Details[name] = value
}

// isUrgent says that an event is to be in its file before its request is answered. Besides
// the notable ones, that is whatever an operator does to definitions. Clients' declarations
// come in floods, and so do refused logins and gets, even over HTTP.
func (e *Event) isUrgent() bool {
	if e.Class == Topology || e.Class == Temporary {
		return e.Via == "http" || e.Via == Owner.Via
	}
	return e.Class == Notable
}

func (e *Event) level() slog.Level {
	if e.Class == Temporary && e.Routine {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func (e *Event) attrs() []slog.Attr {
	attrs := make([]slog.Attr, 0, 8)
	for _, a := range [][2]string{{"event", e.Type}, {"vhost", e.VHost}, {"name", e.Name}, {"user", e.User}, {"source", e.Source}, {"via", e.Via}} {
		if a[1] != "" {
			attrs = append(attrs, slog.String(a[0], a[1]))
		}
	}
	if e.Messages != nil {
		attrs = append(attrs, slog.Int64("messages", *e.Messages))
	}
	var details []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(e.Details)) {
		details = append(details, slog.Any(name, e.Details[name]))
	}
	return append(attrs, slog.GroupAttrs("details", details...))
}
