package amqp

import (
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

func (ch *channel) isConfirming() bool { return ch.confirms.Encode != nil }

// selectConfirms puts the channel in confirm mode, which it never leaves.
func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return exceptionf(wire.PreconditionFailed, wire.IDConfirmSelect, "cannot switch from tx to confirm mode")
	}
	if !ch.isConfirming() {
		ch.confirms.Encode = ch.appendConfirm
		ch.core.Activity.Confirming.Store(true)
	}
	return nil
}

// appendConfirm may use the multiple flag, since all earlier messages have had their confirms.
func (ch *channel) appendConfirm(frames []byte, c front.Confirm) []byte {
	ch.core.Activity.Unconfirmed.Add(-int64(c.Count))
	ch.core.Activity.Confirmed.Add(int64(c.Count))
	multiple := c.Count > 1
	if c.Ack {
		return wire.AppendAck(frames, ch.number, c.Last, multiple)
	}
	return wire.AppendNack(frames, ch.number, c.Last, multiple, false)
}
