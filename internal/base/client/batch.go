package client

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Batch gathers frames for one write to its channel. It is for one goroutine,
// which bounds it by flushing according to Size.
type Batch struct {
	ch  *Channel
	buf []byte
}

// NewBatch returns an empty batch, to be reused after each Flush.
func (ch *Channel) NewBatch() *Batch { return &Batch{ch: ch} }

// Publish adds a copy of a message, or nothing if it returns an error. The
// properties are as wire.Properties.Append encodes them, or nil.
func (b *Batch) Publish(exchange, key []byte, mandatory bool, properties, body []byte) error {
	id := b.ch.id
	frameMax := b.ch.conn.frameMax
	if max(len(exchange), len(key)) > wire.MaxShortString {
		return fmt.Errorf("exchange name or routing key is longer than %d bytes", wire.MaxShortString)
	}
	if len(properties)+wire.ContentHeaderOverhead > frameMax {
		return fmt.Errorf("properties of %d bytes do not fit the broker's frame_max of %d", len(properties), frameMax)
	}
	buf := wire.AppendPublish(b.buf, id, exchange, key, mandatory)
	buf = wire.AppendContentHeader(buf, id, len(body), properties)
	b.buf = wire.AppendBody(buf, id, body, frameMax)
	return nil
}

// Ack adds an acknowledgement.
func (b *Batch) Ack(tag uint64, multiple bool) {
	b.buf = wire.AppendAck(b.buf, b.ch.id, tag, multiple)
}

// Nack adds a refusal.
func (b *Batch) Nack(tag uint64, multiple, requeue bool) {
	b.buf = wire.AppendNack(b.buf, b.ch.id, tag, multiple, requeue)
}

// Size returns the bytes that Flush would write.
func (b *Batch) Size() int { return len(b.buf) }

// Flush writes the batch and empties it. It waits while the broker does not
// read, until the connection ends.
func (b *Batch) Flush() error {
	if len(b.buf) == 0 {
		return nil
	}
	err := b.ch.write(b.buf, false)
	b.buf = b.buf[:0]
	return err
}
