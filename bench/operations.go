package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/client"
)

// operations is a load of clients that each do one operation after another. The
// tally takes an operation for a message, published when it begins and confirmed
// when it ends, so supervision and results are those of a run without consumers.
type operations struct {
	*run
	scenario Scenario
	begun    atomic.Int64
	naming   sync.Mutex // guards madeQueues while clients run
}

// start declares, connects and sets the clients going.
func (o *operations) start() error {
	if err := o.administer(o.ctx, o.prepare); err != nil {
		return err
	}
	if o.scenario.Kind == rpcKind {
		if err := o.serveRequests(); err != nil {
			return err
		}
	}
	clients := make([]func() error, o.cfg.Producers)
	for i := range clients {
		var err error
		clients[i], err = o.newClient(i)
		if err != nil {
			return err
		}
	}
	o.series.first = o.series.probe.read()
	o.series.latest = o.series.first
	o.began = o.now()
	o.setDeadline()
	o.publishing.Store(int32(len(clients)))
	for i, operate := range clients {
		o.running.Go(func() {
			if err := o.repeat(operate); err != nil {
				o.fail(fmt.Errorf("client %d: %w", i+1, err))
			}
			o.publishing.Add(-1)
		})
	}
	return nil
}

// prepare declares the queue for requests, or the exchange to bind to.
func (o *operations) prepare(conn *client.Conn, ch *client.Channel) error {
	o.name = uniqueName()
	o.identify(conn.Server())
	o.report.printf("broker %q, durability %s, driver %s, %v\n", o.product, o.durability, libraryDriver, o.scenario)
	if o.scenario.Kind == rpcKind {
		return o.ensureQueue(conn, ch, o.name)
	}
	return o.declareExchange(ch, o.name, "direct")
}

func (o *operations) connect(name string) (*librarySession, error) {
	s, err := o.open(name, client.Handler{
		Cancel:    func(string) { o.fail(errors.New(name + ": the broker cancelled the consumer")) },
		EndOfRead: func() {},
	})
	if err != nil {
		return nil, err
	}
	return s.(*librarySession), nil // validation allows no other driver
}

// newClient connects, and returns the operation. An operation has no deadline of
// its own: the supervisor notices a stall, and stop then closes the connection.
func (o *operations) newClient(index int) (func() error, error) {
	s, err := o.connect(fmt.Sprint("client ", index+1))
	if err != nil {
		return nil, err
	}
	switch o.scenario.Kind {
	case rpcKind:
		return o.newCaller(s, index)
	case declareKind:
		return func() error { return o.declareDurable(s.channel) }, nil
	}
	return func() error { return o.cycleExclusive(s.channel) }, nil
}

// repeat operates until the time, or the count that all clients share, is used up.
func (o *operations) repeat(operate func() error) error {
	limit := cmp.Or(o.cfg.Messages, math.MaxInt64)
	if o.scenario.Kind == declareKind {
		limit = min(limit, maxQueues)
	}
	for o.ctx.Err() == nil {
		began := o.now()
		if began >= o.deadline {
			break
		}
		if number := o.begun.Add(1); number > limit {
			break
		}
		o.tally.publish(1)
		if err := operate(); err != nil {
			return err
		}
		ended := o.now()
		o.tally.settle(1, samples{{micros: int64((ended - began) / time.Microsecond), count: 1}}, ended)
	}
	return nil
}

// nextQueue lists a name for removal before it is declared, since a queue may
// exist though no answer came.
func (o *operations) nextQueue() string {
	o.naming.Lock()
	defer o.naming.Unlock()
	name := o.name + "-" + strconv.Itoa(len(o.madeQueues)+1)
	o.madeQueues = append(o.madeQueues, name)
	return name
}

func (o *operations) declareDurable(ch *amqp.Channel) error {
	name := o.nextQueue()
	arguments := amqp.Table{"x-queue-type": cmp.Or(o.cfg.QueueType, classicQueue)}
	if _, err := ch.QueueDeclare(name, true, false, false, false, arguments); err != nil {
		return fmt.Errorf("queue.declare: %w", err)
	}
	return o.bind(ch, name)
}

// cycleExclusive leaves a queue only if it fails, and that goes with the connection.
func (o *operations) cycleExclusive(ch *amqp.Channel) error {
	queue, err := ch.QueueDeclare("", false, false, true, false, nil)
	if err != nil {
		return fmt.Errorf("queue.declare: %w", err)
	}
	if err := o.bind(ch, queue.Name); err != nil {
		return err
	}
	if _, err := ch.QueueDelete(queue.Name, false, false, false); err != nil {
		return fmt.Errorf("queue.delete: %w", err)
	}
	return nil
}

func (o *operations) bind(ch *amqp.Channel, queue string) error {
	if err := ch.QueueBind(queue, queue, o.name, false, nil); err != nil {
		return fmt.Errorf("queue.bind: %w", err)
	}
	return nil
}
