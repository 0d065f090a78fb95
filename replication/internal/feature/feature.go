// Package feature names what a node can do beyond release 0.1, so that a
// cluster can be upgraded node by node.
//
// A node advertises its Set in each greeting. What concerns only two nodes is
// used as soon as both have it. What concerns all is put in force by the
// roster once every member has it, and is never taken back.
//
// The package has no goroutines and no locks.
package feature

import (
	"fmt"
	"math/bits"
	"strings"
)

// Set is a set of features. Its bits are part of the protocol and of the
// roster, so none is ever moved or used again.
type Set uint64

// The features.
const (
	// Leases are granted by gossip, and a majority decides who is away.
	Leases Set = 1 << iota
	// OrderedProposals reach the definitions' leader in order, and only in the Raft term that they name.
	OrderedProposals
	// ConditionalChanges to the definitions carry what they expect to find.
	ConditionalChanges
	// Relays pass a connection on to a node that its dialler cannot reach.
	Relays
	// ErrorCodes stand beside the text of a queue's failure.
	ErrorCodes
	// Recovery is the service by which members are asked for their replicas, and dropped by force.
	Recovery
	// Envelopes carry a message's origin and format, between nodes and in Raft entries.
	Envelopes
	// UnloggedQueues are transient queues that their node tells the others of, without the log.
	UnloggedQueues
	// Bundles carry bodies apart from the batches and entries that name them, and one frame holds many groups' messages.
	Bundles
	// HiddenQueues are deleted, and kept so that this can be undone.
	HiddenQueues
)

var names = [...]string{"leases", "ordered_proposals", "conditional_changes", "relays", "error_codes", "recovery", "envelopes", "unlogged_queues", "bundles", "hidden_queues"}

// All is what this release has.
const All Set = 1<<len(names) - 1

// Has reports whether s includes all of others.
func (s Set) Has(others Set) bool { return s&others == others }

// Names lists the features, with a number for each that only a later release knows.
func (s Set) Names() []string {
	list := []string{}
	for ; s != 0; s &= s - 1 {
		if bit := bits.TrailingZeros64(uint64(s)); bit < len(names) {
			list = append(list, names[bit])
		} else {
			list = append(list, fmt.Sprint("feature_", bit))
		}
	}
	return list
}

func (s Set) String() string { return strings.Join(s.Names(), ", ") }
