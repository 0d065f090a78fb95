package broker

import "time"

// LinkState is what a shovel or a federation link is doing.
type LinkState string

// The states.
const (
	LinkStarting LinkState = "starting"
	LinkRunning  LinkState = "running"
	// LinkBlocked is connected, but its destination takes no messages, or not all.
	LinkBlocked  LinkState = "blocked"
	LinkFailed   LinkState = "error"
	LinkFinished LinkState = "finished"
)

// LinkHealth is what every link reports.
type LinkHealth struct {
	State LinkState
	Since time.Time
	// LastError stays after the link has recovered.
	LastError   string
	LastMessage time.Time
	// Forwarded and Refused count since the link was defined or the node
	// started. Backlog is what was last seen waiting at the source.
	Forwarded, Refused, InFlight, Backlog int64
}

// LinkStatus is one link at one moment. None of it holds a password.
type LinkStatus struct {
	VHost, Name string
	LinkHealth
	// Details are particular to the kind of link, under RabbitMQ's JSON names.
	Details map[string]any
}

// Links is the links of one kind.
type Links interface {
	Statuses() []LinkStatus
	// Restart reports whether the link exists.
	Restart(vhost, name string) bool
}

// PlacedLinks are Links that a cluster spreads over its nodes. It is no part of the stable API.
type PlacedLinks interface {
	// Elsewhere lists the links that are defined, and do not run on this node.
	Elsewhere() []PlacedLink
}

// PlacedLink is a link under the names of its LinkStatus, with the Job by which the Cluster knows it.
type PlacedLink struct{ VHost, Name, Job string }

// The kinds of Links.
const (
	Shovels         = "shovel"
	FederationLinks = "federation"
)

// AddLinks registers links for front ends to report on. It must be called
// before any of those runs.
func (b *Broker) AddLinks(kind string, links Links) { b.links[kind] = links }

// Links returns the links of a kind, or nil if none were registered.
func (b *Broker) Links(kind string) Links { return b.links[kind] }
