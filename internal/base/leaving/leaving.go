// Package leaving says when and why a message left its queue, for a queue that
// keeps such messages so that they can be rewound.
//
// The package has no goroutines and no locks.
package leaving

import (
	"fmt"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/varint"
)

// Why is the cause of a departure. The values are stored.
type Why uint8

// The causes. A dead letter has the cause of its death.
const (
	// Acknowledged is also the cause if a move or a link took the message.
	Acknowledged Why = iota
	Expired
	MaxLength
	Rejected
	DeliveryLimit
	Purged
	// Unknown is for a replica that has yet to hear the cause from its leader.
	Unknown
	// Damaged messages are never kept.
	Damaged
)

var names = []string{"acknowledged", "expired", "maxlen", "rejected", "delivery_limit", "purged", "unknown"}

func (w Why) String() string { return names[min(w, Unknown)] }

// ParseWhy reverses String.
func ParseWhy(name string) (Why, error) {
	known := names[:Unknown]
	at := slices.Index(known, name)
	if at < 0 {
		return 0, fmt.Errorf("a message leaves as one of %s, not %q", strings.Join(known, ", "), name)
	}
	return Why(at), nil
}

// ForDrop returns the cause that goes with one of the reasons for which messages are dead-lettered.
func ForDrop(reason drops.Reason) Why {
	switch reason {
	case drops.Expired:
		return Expired
	case drops.MaxLength:
		return MaxLength
	case drops.Rejected:
		return Rejected
	case drops.DeliveryLimit:
		return DeliveryLimit
	}
	return Unknown
}

// Note goes with messages that leave. The zero Note says that they are not kept.
type Note struct {
	// At is in Unix milliseconds, as is Until.
	At int64
	// Until is set for a purge that can be undone, whatever the queue's window.
	Until int64
	Why   Why
}

// Keeps reports whether the messages are to be kept.
func (n Note) Keeps() bool { return n.At != 0 }

// Append encodes n.
func (n Note) Append(dst []byte) []byte {
	return varint.Append(dst, uint64(n.At), uint64(n.Until), uint64(n.Why))
}

// ReadNote reverses Append.
func ReadNote(in *varint.Reader) (n Note) {
	n.At = in.Int()
	n.Until = in.Int()
	n.Why = Why(in.Uint())
	return n
}
