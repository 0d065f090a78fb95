package amqp

import (
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

const (
	// maxTxBytes bounds one transaction.
	maxTxBytes = 128 << 20
	// txOverhead is charged for each message, for what describes it.
	txOverhead = 256
)

// transaction is the uncommitted work of a channel in tx mode. It never waits for
// memory: a publish for which there is no room, or after which the commit could
// never fit, is refused at once.
type transaction struct {
	channel   *channel
	publisher *broker.Publisher
	space     front.TxSpace
	settled   front.Tentative[*broker.Source]

	// published counts the messages, and size their bytes with txOverhead.
	published, size int
	bodyBytes       int64
	// routing is what space has been charged for the publisher's targets.
	routing int64
	// returns are the mandatory messages that reached no queue, and dropped counts the others.
	returns    []txReturn
	returnSize int
	dropped    int64
}

type txReturn struct {
	broker.Publishing
	message int // its place in the transaction
}

func (ch *channel) callTx(id wire.MethodID) (wire.Method, error) {
	switch {
	case id == wire.IDTxSelect && ch.isConfirming():
		return nil, exceptionf(wire.PreconditionFailed, id, "cannot switch from confirm to tx mode")
	case id == wire.IDTxSelect:
		if ch.tx == nil {
			ch.beginTx()
		}
		return &wire.TxSelectOk{}, nil
	case ch.tx == nil:
		return nil, exceptionf(wire.PreconditionFailed, id, "channel is not transactional")
	case id == wire.IDTxCommit:
		return &wire.TxCommitOk{}, ch.tx.commit()
	}
	ch.tx.rollback()
	return &wire.TxRollbackOk{}, nil
}

// beginTx starts an empty transaction, in place of the last one.
func (ch *channel) beginTx() {
	c := ch.conn
	if ch.tx != nil {
		ch.tx.space.Release()
	}
	ch.tx = &transaction{channel: ch, publisher: c.session.NewTransaction(c.Stopped(), c.Stalled), space: c.NewTxSpace()}
	ch.core.Activity.Transactional.Store(true)
}

// publish checks and routes m now, as RabbitMQ does, and keeps a copy.
func (t *transaction) publish(m *broker.Publishing, mandatory bool) error {
	c := t.channel.conn
	if err := c.AwaitNoAlarm(); err != nil {
		return err
	}
	head := len(m.Exchange) + len(m.RoutingKey) + len(m.Properties) + txOverhead
	t.size += head + len(m.Body)
	if t.size > maxTxBytes {
		return exceptionf(wire.PreconditionFailed, wire.IDBasicPublish, "the transaction holds more than %d MiB", maxTxBytes>>20)
	}
	kept := []broker.Publishing{withOwnHead(m)}
	if _, err := t.publisher.Add(kept); err != nil {
		return exceptionFor(err, wire.IDBasicPublish)
	}
	routing, _ := t.publisher.Footprint()
	if err := t.space.Charge(int64(head) + routing - t.routing); err != nil {
		return err
	}
	t.routing = routing

	message := t.published
	body := m.Body
	t.published++
	t.bodyBytes += int64(len(body))
	switch {
	case kept[0].Unroutable && mandatory:
		t.returns = append(t.returns, txReturn{Publishing: kept[0], message: message})
		t.returnSize += head + len(body)
	case kept[0].Unroutable:
		t.dropped++
		body = nil
	}
	copied, err := t.space.Keep(message, body)
	if err != nil {
		return err
	}
	t.setBody(message, copied)
	return t.space.CheckCommit(t.commitMemory())
}

// withOwnHead returns m with all but its body copied out of the read buffer, in one allocation.
func withOwnHead(m *broker.Publishing) broker.Publishing {
	head := slices.Concat(m.Exchange, m.RoutingKey, m.Properties)
	keyAt := len(m.Exchange)
	propertiesAt := keyAt + len(m.RoutingKey)
	own := *m
	own.Exchange = head[:keyAt]
	own.RoutingKey = head[keyAt:propertiesAt]
	own.Properties = head[propertiesAt:]
	return own
}

func (t *transaction) setBody(message int, body []byte) {
	t.publisher.SetBody(message, body)
	i, found := slices.BinarySearchFunc(t.returns, message, func(r txReturn, message int) int { return r.message - message })
	if found {
		t.returns[i].Body = body
	}
}

// commitMemory is what the commit takes on top of what the transaction holds.
func (t *transaction) commitMemory() int64 {
	_, writing := t.publisher.Footprint()
	return writing + t.space.SpilledBytes() + int64(t.returnSize)
}

// commit does not undo a failure. That closes the channel, which rolls back.
func (t *transaction) commit() error {
	ch := t.channel
	if err := ch.conn.WhileWriting(t.commitMemory(), t.write); err != nil {
		return err
	}
	ch.core.Activity.Published.Add(int64(t.published))
	ch.core.Activity.Details[broker.PublishedBytes].Add(t.bodyBytes)
	ch.core.Activity.Dropped.Add(t.dropped)
	ch.unacked.Commit(&t.settled)
	ch.offerCredit()
	ch.beginTx()
	return nil
}

func (t *transaction) write() error {
	ch := t.channel
	if err := ch.conn.Out.AwaitReturnRoom(t.returnSize); err != nil {
		return exceptionf(wire.PreconditionFailed, wire.IDTxCommit, "%v", err)
	}
	if err := t.space.Load(t.setBody); err != nil {
		return err
	}
	t.settled.MoveTo(t.publisher)
	if err := t.publisher.Commit(); err != nil {
		return err
	}
	for i := range t.returns {
		ch.unroutable(&t.returns[i].Publishing, true)
	}
	return nil
}

func (t *transaction) rollback() {
	ch := t.channel
	ch.unacked.Rollback(&t.settled)
	ch.beginTx()
}
