// Package records says what the bytes in the message log mean: the kinds of
// record (kinds.go), their payloads (payloads.go) and the state in a checkpoint
// (checkpoint.go). docs/format/segment.md has the layouts.
//
// One table decodes for everyone. Replay, repair and the inspector each
// implement [Handler], so a new kind is a constant, a row of the table and a
// method, and the compiler then names all who must deal with it.
//
// The package has no goroutines and no locks.
package records

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The kinds of record. The values are stored.
const (
	// KindMessage holds a message, with a reference for each queue.
	KindMessage = 1
	// KindSettle holds a queue, and ranges of messages that left it.
	KindSettle = 2
	// KindPurge holds lanes, each with the point from which it was emptied.
	KindPurge = 3
	// KindReplicated holds a message of the KindEntry that follows.
	KindReplicated = 4
	// KindEntry holds a Raft entry, less its messages.
	KindEntry = 5
	// KindProgress holds a replica's Raft state.
	KindProgress = 6
	// KindPrune, KindCaughtUp and KindInstall hold the steps of a snapshot:
	// what is gone, a message, and the rest of the state.
	KindPrune    = 7
	KindCaughtUp = 8
	KindInstall  = 9

	// The rest need the second data format.

	// KindCopy holds a peer's copy of a replica's message, after the location of
	// the damaged record that it stands for.
	KindCopy = 10
	// KindOrigin holds the origin of the messages that follow it and link to it.
	KindOrigin = 11
	// KindKeptSettle and KindKeptPurge are KindSettle and KindPurge for messages that
	// are kept. They start with when and why those left.
	KindKeptSettle = 12
	KindKeptPurge  = 13
	// KindRewind holds a lane, and which of its kept messages were queued again under which numbers.
	KindRewind = 14
)

// Role is what a kind of record is for, and so what is lost if one is damaged.
type Role uint8

const (
	// Unknown kinds are those of a later release.
	Unknown Role = iota
	// Message records are what an index entry points to.
	Message
	// Removal records take messages out of queues. Without one, they come back.
	Removal
	// RaftState records belong to a replica's log. Without one, the replica must be rebuilt.
	RaftState
	// Spare records can be done without, or fetched again.
	Spare
	// Revival records put kept messages back in their queue. Without one, they stay kept.
	Revival
)

type kind struct {
	name   string
	role   Role
	decode func(*Decoder, *msgstore.Record) error
}

var kinds = [256]kind{
	KindMessage:    {name: "message", role: Message, decode: (*Decoder).message},
	KindSettle:     {name: "settle", role: Removal, decode: (*Decoder).settle},
	KindPurge:      {name: "purge", role: Removal, decode: (*Decoder).purge},
	KindReplicated: {name: "replicated message", role: Message, decode: (*Decoder).message},
	KindEntry:      {name: "entry", role: RaftState, decode: (*Decoder).entry},
	KindProgress:   {name: "progress", role: RaftState, decode: (*Decoder).progress},
	KindPrune:      {name: "prune", role: RaftState, decode: (*Decoder).prune},
	KindCaughtUp:   {name: "caught-up message", role: Message, decode: (*Decoder).message},
	KindInstall:    {name: "install", role: RaftState, decode: (*Decoder).install},
	KindCopy:       {name: "mended message", role: Spare, decode: (*Decoder).copy},
	KindOrigin:     {name: "origin", role: Spare, decode: (*Decoder).origin},
	KindKeptSettle: {name: "kept settle", role: Removal, decode: (*Decoder).settle},
	KindKeptPurge:  {name: "kept purge", role: Removal, decode: (*Decoder).purge},
	KindRewind:     {name: "rewind", role: Revival, decode: (*Decoder).rewind},
}

// Name returns what the inspector calls a kind.
func Name(kind uint8) string {
	if kinds[kind].name == "" {
		return fmt.Sprint("kind ", kind)
	}
	return kinds[kind].name
}

// RoleOf returns the role of a kind.
func RoleOf(kind uint8) Role { return kinds[kind].role }

// Handler is given what a record says. All that it is given is valid only during the call.
type Handler interface {
	// Message takes any of the kinds whose role is Message.
	Message(record *msgstore.Record, m *envelope.Envelope) error
	Copy(record *msgstore.Record, damaged msgstore.Location, m *envelope.Envelope) error
	Origin(record *msgstore.Record) error
	// Settle and Purge are called once for each range or lane of a record.
	Settle(owner Owner, from, to uint64, left leaving.Note) error
	Purge(owner Owner, from uint64, left leaving.Note) error
	Rewind(owner Owner, first uint64, plan qindex.Plan) error

	// The rest are of the replica of one Raft group. An entry's Data is cut down to its command.
	Entry(group uint64, e raftlog.Entry) error
	Progress(group uint64, p raftlog.Progress) error
	Prune(group uint64, settled *queuemachine.Command) error
	Install(group uint64, p raftlog.Progress, outline *queuemachine.Outline) error
}

// ErrUndecodable is the error for an intact record that is of no known kind or layout.
var ErrUndecodable = errors.New("its checksum is right, but it cannot be decoded")

// Decoder passes records to its Handler.
type Decoder struct {
	Handler Handler
	scratch envelope.Envelope
}

// Decode takes a record that is not damaged. It returns ErrUndecodable, or the Handler's error.
func (d *Decoder) Decode(record *msgstore.Record) error {
	decode := kinds[record.Kind].decode
	if decode == nil {
		return ErrUndecodable
	}
	return decode(d, record)
}
