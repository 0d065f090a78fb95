// Package envelope is a message as the broker keeps it: the publisher's bytes,
// the format that they are in, and the broker's annotations. It has the one
// encoding of that, for the log and for other nodes (encoding.go).
//
// Nothing here looks inside the publisher's bytes. That is the work of the
// codecs in internal/core/message.
//
// The package has no goroutines and no locks.
package envelope

import "bytes"

// Envelope is one message. Its slices usually point into a buffer of someone else's.
type Envelope struct {
	Exchange, RoutingKey []byte
	// HiddenKeys are further routing keys that consumers must not see, as the
	// elements of an AMQP array.
	HiddenKeys []byte

	// Properties and Body are as the publisher encoded them, in Format.
	Properties []byte
	Body       []byte

	// Origin is an encoded [Origin], which the messages of a batch share. It is
	// nil if none was recorded, and in a delivery, which has no use for it.
	Origin []byte `json:",omitempty"`
	// Recipients is set in a delayed message that some of its queues have already. It has their ids, as varints.
	Recipients []byte `json:",omitempty"`
	Format     Format `json:",omitempty"`
	Death      Death  `json:",omitempty"`
}

// Format names the protocol whose bytes a message holds. The values are stored.
type Format uint8

// AMQP091 messages have the property flags and list of a content header as their Properties.
const AMQP091 Format = 0

// Death says whether this broker has ever dead-lettered a message. Its x-death
// header cannot tell, since a client may send any header. The values are stored.
type Death uint8

const (
	// Alive messages have never been dead-lettered.
	Alive Death = iota
	// Died messages have, and kept their routing keys.
	Died
	// Rekeyed messages got a dead-letter routing key, so their CC header routes no more.
	Rekeyed
)

// Size is the number of bytes in e, apart from its shared Origin.
func (e *Envelope) Size() int {
	return len(e.Exchange) + len(e.RoutingKey) + len(e.HiddenKeys) + len(e.Recipients) + len(e.Properties) + len(e.Body)
}

func (e *Envelope) ownParts() [6]*[]byte {
	return [...]*[]byte{&e.Exchange, &e.RoutingKey, &e.HiddenKeys, &e.Recipients, &e.Properties, &e.Body}
}

// Detach gives e copies of its bytes, so that it outlives what it pointed into.
func (e *Envelope) Detach() {
	for _, part := range e.ownParts() {
		*part = bytes.Clone(*part)
	}
	e.Origin = bytes.Clone(e.Origin)
}

// DetachInto is Detach with the copies appended to arena, which it returns. It
// leaves the Origin, so that messages go on sharing it.
func (e *Envelope) DetachInto(arena []byte) []byte {
	for _, part := range e.ownParts() {
		from := len(arena)
		arena = append(arena, *part...)
		*part = arena[from:len(arena):len(arena)]
	}
	return arena
}
