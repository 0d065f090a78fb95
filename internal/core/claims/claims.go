// Package claims compares a data directory's definitions with its stored
// messages, for start-up and the inspector.
//
// The ledger knows a queue only by its id, and a deletion reaches it only with
// the next checkpoint. So after a crash it may hold a queue that the definitions
// lack, whose messages are rightly dropped. But it looks the same when the
// definitions are not the ones that the messages were stored under. Three
// things tell the two apart:
//
//   - The definitions record the last id that they gave out. A higher one was
//     never theirs to delete.
//   - They count the node's starts, and so does the stamp beside them (stamp.go).
//     A file that is behind its stamp is an older copy, and proves no deletion.
//   - Both hold one random ID. If those differ, the file is another node's, and
//     its queues' ids match the stored ones only by chance.
//
// The package has no goroutines and no locks.
package claims

import (
	"encoding/json"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// DefinitionsLog is the id of the queue whose Raft log replicates the definitions.
const DefinitionsLog = 0

// Standing is how the definitions relate to the directory that they are in.
type Standing uint8

// The standings.
const (
	// Current definitions are not known to be anything else.
	Current Standing = iota
	Older
	Foreign
	// Missing covers a file that is empty or cannot be read, too.
	Missing
)

// Fate is what the definitions say of a stored queue.
type Fate uint8

// The fates.
const (
	Claimed Fate = iota
	Deleted
	// Unsure queues were deleted, unless a file of release 0.1 was swapped for an older one.
	Unsure
	// Orphaned queues are unknown to the definitions.
	Orphaned
)

// Claims is the definitions' side of the comparison. It is valid as long as their State is.
type Claims struct {
	Standing Standing
	state    *meta.State
	lineage  meta.Lineage
	stamp    Stamp
}

// Of judges definitions, which are nil if they cannot be read.
func Of(state *meta.State, stamp Stamp) Claims {
	c := Claims{state: state, stamp: stamp}
	if state != nil {
		c.lineage = state.Lineage()
	}
	switch {
	case state == nil || c.lineage.ID == "" && state.Serial() == 0:
		c.Standing = Missing
	case stamp.ID != "" && c.lineage.ID != "" && c.lineage.ID != stamp.ID:
		c.Standing = Foreign
	case c.lineage.Starts < stamp.Starts:
		c.Standing = Older
	}
	return c
}

// Own reports whether the definitions' queue ids are those of the stored queues.
func (c Claims) Own() bool { return c.Standing == Current || c.Standing == Older }

// Fate judges a stored queue.
func (c Claims) Fate(id uint64) Fate {
	if id == DefinitionsLog {
		return Claimed
	}
	if !c.Own() {
		return Orphaned
	}
	if _, defined := c.state.QueueByID(id); defined {
		return Claimed
	}
	switch {
	case c.Standing == Older || id > c.lineage.LastQueueID:
		return Orphaned
	case c.lineage.UnsureAfter < id && id <= c.lineage.UnsureThrough:
		return Unsure
	}
	return Deleted
}

// HasPeers reports whether the definitions are those of a cluster with other members.
func (c Claims) HasPeers() bool {
	if !c.Own() {
		return false
	}
	stored, _ := c.state.Parameter("", "", meta.MembersParameter)
	var roster struct{ Members []struct{} }
	_ = json.Unmarshal(stored.Value, &roster) // a node that runs alone has none
	return len(roster.Members) > 1
}

// Findings is the outcome of the comparison.
type Findings struct {
	// Orphaned and Unsure list the queues of those fates that hold messages.
	Orphaned, Unsure []ledger.Contents
	// Problem is empty if a broker may start. Otherwise it says what is wrong with the definitions file.
	Problem string
	// Rejoining says that the node has lost its Raft state, and so gets its
	// definitions from its peers before it opens a queue. Until then no others matter.
	Rejoining bool
}

// Compare checks the definitions against all that the ledger holds.
func (c Claims) Compare(stored []ledger.Contents) (found Findings) {
	member := false
	for _, q := range stored {
		member = member || q.ID == DefinitionsLog && q.Replicated
		switch fate := c.Fate(q.ID); {
		case q.Messages == 0:
		case fate == Orphaned:
			found.Orphaned = append(found.Orphaned, q)
		case fate == Unsure:
			found.Unsure = append(found.Unsure, q)
		}
	}
	found.Rejoining = !member && c.HasPeers()
	unclaimed := "no definition claims " + Describe(found.Orphaned)
	if len(found.Orphaned) == 0 {
		unclaimed = "there is stored state of " + english.Plural(len(stored), "queue", "")
	}
	switch {
	case len(stored) == 0:
	case c.Standing == Missing:
		found.Problem = "is missing or empty, and " + unclaimed
	case c.Standing == Foreign:
		found.Problem = "is another node's, and " + unclaimed
	case len(found.Orphaned) > 0:
		found.Problem = "is older than the messages, and " + unclaimed
	case c.Standing == Older && member: // it would apply new entries without those in between
		found.Problem = "is older than this cluster member's log of the definitions"
	}
	return found
}

// Describe counts the messages of some queues, in words.
func Describe(queues []ledger.Contents) string {
	var messages int64
	for _, q := range queues {
		messages += q.Messages
	}
	noun := english.PluralWord(int(min(messages, 2)), "message", "")
	return fmt.Sprintf("%s stored %s of %s", humanize.Comma(messages), noun, english.Plural(len(queues), "queue", ""))
}
