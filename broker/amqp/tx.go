package amqp

import (
	"bytes"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// maxTxBytes bounds one transaction.
	maxTxBytes = 128 << 20
	// txOverhead is charged for each message, for what describes it.
	txOverhead = 256
)

// transaction is the uncommitted work of a channel in tx mode.
//
// It never waits for memory, since it holds some that only its end frees. Bodies
// that do not fit go to a file, and come back when it is the commit's turn. If
// there is no room for that either, or if the commit could never fit, the publish
// is refused at once.
type transaction struct {
	channel   *channel
	publisher *broker.Publisher
	size      int
	published int
	// charged is the memory that it has paid for, and routing the publisher's part of that.
	charged, routing int64
	spilled          spilledBodies
	// returns are the mandatory messages that reached no queue, and dropped counts the others.
	returns    []txReturn
	returnSize int
	dropped    int64
	settled    []delivery
	groups     settleGroups
}

type txReturn struct {
	broker.Publishing
	message int // its place in the transaction
}

func (ch *channel) callTx(id wire.MethodID) (wire.Method, error) {
	switch {
	case id == wire.IDTxSelect && ch.confirming:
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

func (ch *channel) beginTx() {
	c := ch.conn
	if ch.tx != nil {
		ch.tx.free()
	}
	ch.tx = &transaction{channel: ch, publisher: c.session.NewTransaction(c.stopped, c.stalled)}
	ch.core.Activity.Transactional.Store(true)
}

// publish checks and routes m now, as RabbitMQ does, and keeps a copy.
func (t *transaction) publish(m *broker.Publishing, mandatory bool) error {
	c := t.channel.conn
	if err := c.awaitNoAlarm(); err != nil {
		return err
	}
	if t.size == 0 {
		c.transactions++
	}
	head := len(m.Exchange) + len(m.RoutingKey) + len(m.Properties) + txOverhead
	t.size += head + len(m.Body)
	if t.size > maxTxBytes {
		return exceptionf(wire.PreconditionFailed, wire.IDBasicPublish, "the transaction holds more than %d MiB", maxTxBytes>>20)
	}
	kept := []broker.Publishing{*m}
	copies := slices.Concat(m.Exchange, m.RoutingKey, m.Properties)
	for _, part := range [...]*[]byte{&kept[0].Exchange, &kept[0].RoutingKey, &kept[0].Properties} {
		*part, copies = copies[:len(*part)], copies[len(*part):]
	}
	if _, err := t.publisher.Add(kept); err != nil {
		return exceptionFor(err, wire.IDBasicPublish)
	}
	routing, _ := t.publisher.Footprint()
	more := int64(head) + routing - t.routing
	if !c.chargeScarce(more) {
		return c.noRoom(nil)
	}
	t.charged += more
	t.routing = routing

	message := t.published
	body := m.Body
	t.published++
	switch {
	case kept[0].Unroutable && mandatory:
		t.returns = append(t.returns, txReturn{Publishing: kept[0], message: message})
		t.returnSize += head + len(body)
	case kept[0].Unroutable:
		t.dropped++
		body = nil
	}
	if err := t.keepBody(message, body); err != nil {
		return err
	}
	if err := c.server.memory.Writes.Check(t.charged + t.commitMemory()); err != nil {
		return tooLarge("the transaction", wire.IDBasicPublish, err)
	}
	return nil
}

// keepBody copies a body to memory while that is plentiful, then to the file,
// and then to whatever memory is left. Half of the allowance is for what
// describes messages, which cannot be spilled.
func (t *transaction) keepBody(message int, body []byte) error {
	c := t.channel.conn
	size := int64(len(body))
	if !c.chargeWithin(size, c.server.memory.Clients.Limit()/2) {
		var err error
		if size >= minSpilled {
			err = t.spilled.add(c.server.spill, message, body)
			if err == nil {
				t.setBody(message, nil)
				return nil
			}
			if !isShortage(err) {
				return cannotHold(err)
			}
		}
		if !c.chargeScarce(size) {
			return c.noRoom(err)
		}
	}
	t.charged += size
	t.setBody(message, bytes.Clone(body))
	return nil
}

func (t *transaction) setBody(message int, body []byte) {
	t.publisher.SetBody(message, body)
	if i, found := slices.BinarySearchFunc(t.returns, message, func(r txReturn, message int) int { return r.message - message }); found {
		t.returns[i].Body = body
	}
}

// commitMemory is what the commit takes on top of what the transaction holds.
func (t *transaction) commitMemory() int64 {
	_, writing := t.publisher.Footprint()
	return writing + t.spilled.size + int64(t.returnSize)
}

// free gives back the transaction's memory and its file.
func (t *transaction) free() {
	c := t.channel.conn
	if t.size > 0 {
		c.transactions--
	}
	c.release(t.charged)
	t.spilled.discard()
}

func (t *transaction) settle(d *delivery, outcome queue.Outcome) {
	t.settled = append(t.settled, *d)
	t.groups.add(d, outcome)
}

// commit leaves a transaction that fails to be rolled back as its channel closes.
func (t *transaction) commit() error {
	ch := t.channel
	if err := ch.conn.whileWriting(t.commitMemory(), t.write); err != nil {
		return err
	}
	ch.core.Activity.Published.Add(int64(t.published))
	ch.core.Activity.Dropped.Add(t.dropped)
	ch.chargeDeliveries(-len(t.settled))
	ch.core.Settled()
	ch.unthrottle()
	ch.beginTx()
	return nil
}

func (t *transaction) write() error {
	ch := t.channel
	if err := ch.conn.awaitReturnRoom(t.returnSize, wire.PreconditionFailed, wire.IDTxCommit); err != nil {
		return err
	}
	if err := t.spilled.load(t.setBody); err != nil {
		return cannotHold(err)
	}
	t.spilled.discard() // the log may need its room
	t.groups.moveTo(t.publisher)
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
	if len(t.settled) > 0 {
		ch.core.Activity.Unacked.Store(int64(ch.unacked.restore(t.settled)))
		ch.resumeTimeouts()
	}
	ch.beginTx()
}
