package amqp

import (
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// This file has all that is done for the sake of particular clients, and that
// neither the specification nor a client's capabilities ask for. Each entry names
// the client and the reason.

// oldProtocolHeader is taken for 0-9-1 too.
//
// Older releases of py-amqp, Celery's client, open with this header of 0-9, and
// then speak 0-9-1.
const oldProtocolHeader = "AMQP\x01\x01\x00\x09"

// hangUpWait is how long the socket stays open after connection.close-ok.
//
// amqp091-go may report a proper close as a failure unless it hangs up first.
const hangUpWait = 250 * time.Millisecond

// withoutCloseFrame turns an exception before tune-ok into an error that only
// drops the socket, as RabbitMQ does.
//
// Clients that reconnect by themselves take a connection.close at that point for
// a refused login, and stop trying.
func withoutCloseFrame(err error) error {
	if e, ok := errors.AsType[*exception](err); ok {
		return fmt.Errorf("bad handshake: %s", e.text)
	}
	return err
}

// isStrayAnswer reports whether m is ignored, although a client should not send it.
//
// Clients that treat the broker's basic.cancel as a request answer it, despite its
// no-wait flag.
func isStrayAnswer(m wire.Method) bool { return m.ID() == wire.IDBasicCancelOk }

// answerQosEarly sends qos-ok before the new credit applies, and so before the
// deliveries that it allows.
//
// Celery sleeps for a second after each delivery that overtakes the answer.
func (ch *channel) answerQosEarly() { ch.conn.send(ch.number, &wire.BasicQosOk{}) }

// wantsLivePrefetch reports whether a client's basic.qos must reach its running
// consumers. RabbitMQ applies it only to later ones.
//
// Celery, through py-amqp, expects that of any broker that is not called RabbitMQ,
// as the specification has it.
func wantsLivePrefetch(clientProperties wire.Table) bool {
	return wire.Equal(clientProperties["product"], "py-amqp")
}

// livePrefetchDelay keeps the new deliveries apart from qos-ok.
//
// Celery reads a delivery that is already there just before it sleeps for a
// second, and so would take a second for each waiting ETA task.
const livePrefetchDelay = 2 * time.Millisecond

// applyLivePrefetch follows a change of the channel's prefetch count.
func (ch *channel) applyLivePrefetch() {
	if !ch.conn.features.livePrefetch {
		return
	}
	time.AfterFunc(livePrefetchDelay, func() {
		ch.conn.Interrupt(func() {
			for _, c := range ch.consumers {
				c.core.SetPrefetch(ch.prefetch)
			}
		})
	})
}
