package ledger

import (
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// The kinds of record.
const (
	// KindMessage holds a Message, with a reference for each queue.
	KindMessage = 1
	// KindSettle holds a queue and ranges of messages that left it.
	KindSettle = 2
	// KindPurge holds lanes, each with the point from which it was emptied.
	KindPurge = 3
	// KindReplicated holds a Message of the KindEntry that follows.
	KindReplicated = 4
	// KindEntry holds a Raft entry, less its messages.
	KindEntry = 5
	// KindProgress holds a replica's Raft state.
	KindProgress = 6
	// KindPrune, KindCaughtUp and KindInstall hold the steps of a snapshot:
	// what is gone, a Message, and the rest of the state.
	KindPrune    = 7
	KindCaughtUp = 8
	KindInstall  = 9
	// KindCopy holds a peer's copy of a replica's Message, after the location of
	// the damaged record that it stands for. It needs the second data format.
	KindCopy = 10
)

// IsMessage reports whether records of a kind hold a Message.
func IsMessage(kind uint8) bool {
	return kind == KindMessage || kind == KindReplicated || kind == KindCaughtUp
}

// DecodeSettle visits the ranges in the payload of a KindSettle record.
func DecodeSettle(payload []byte, visit func(owner Owner, from, to uint64)) bool {
	r := varint.NewReader(payload)
	queue := r.Uint()
	for len(r.Rest()) > 0 {
		priority := r.Uint()
		from := r.Uint()
		count := r.Uint()
		if !r.Failed() {
			visit(ownerOf(queue, uint8(priority)), from, from+count)
		}
	}
	return !r.Failed()
}

func appendSettle(dst []byte, queue uint64, keys []Key) []byte {
	dst = binary.AppendUvarint(dst, queue)
	for len(keys) > 0 {
		n := 1
		for n < len(keys) && keys[n] == keys[0]+uint64(n) {
			n++
		}
		priority, seq := splitKey(keys[0])
		dst = varint.Append(dst, uint64(priority), seq, uint64(n))
		keys = keys[n:]
	}
	return dst
}

// DecodePurge visits the lanes in the payload of a KindPurge record, each with
// the sequence number from which it was emptied.
func DecodePurge(payload []byte, visit func(owner Owner, from uint64)) bool {
	r := varint.NewReader(payload)
	for len(r.Rest()) > 0 {
		if owner, from := r.Uint(), r.Uint(); !r.Failed() {
			visit(Owner(owner), from)
		}
	}
	return !r.Failed()
}
