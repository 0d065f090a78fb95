package ledger

import "github.com/siltmq/siltmq/internal/base/varint"

// RaftRecord is a decoded record of a replica, other than a message.
type RaftRecord struct {
	Queue uint64
	// Entry is set for KindEntry. Its Data is a view of the payload, less the messages.
	Entry *Entry
	// Progress is set for KindProgress and KindInstall.
	Progress *Progress
	// Command is set for KindPrune, KindInstall and an entry that is not opaque.
	Command *Command
	// NextSeq follows the messages of a KindInstall.
	NextSeq uint64
	turn    turn // likewise
}

// DecodeRaft decodes the payload of a KindEntry, KindProgress, KindPrune or KindInstall record.
func DecodeRaft(kind uint8, payload []byte) (r RaftRecord, ok bool) {
	in := varint.NewReader(payload)
	r.Queue = in.Uint()
	switch kind {
	case KindEntry:
		r.Entry = &Entry{Index: in.Uint(), Term: in.Uint(), Type: uint8(in.Uint()), Data: in.Rest()}
		if !r.Entry.hasCommand(r.Queue) {
			return r, !in.Failed()
		}
	case KindProgress:
		r.Progress = new(readProgress(&in))
		return r, !in.Failed()
	case KindInstall:
		r.Progress = new(readProgress(&in))
		r.NextSeq, r.turn, _ = readSessions(&in)
	case KindPrune:
	default:
		return r, false
	}
	c, ok := decodeCommand(in.Rest())
	r.Command = &c
	return r, ok && !in.Failed()
}
