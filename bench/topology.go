package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// topology is the queues and the exchange that a run uses.
type topology struct {
	name     string // of the queue, or the prefix of several
	queues   []string
	exchange []byte   // empty for the default exchange
	keys     [][]byte // routing keys, used in turn
	backlog  int64    // messages that were in the queues at the start

	madeQueues   []string // to delete at the end
	madeExchange string
	madeShovel   bool

	found               bool // a queue was there already, of whatever type
	product, durability string
}

// administer runs do on a connection of its own, which a broker that blocks
// publishers still serves.
func (r *run) administer(ctx context.Context, do func(*client.Conn, *client.Channel) error) error {
	conn, ch, err := r.dial(ctx, "setup", client.Handler{})
	if err != nil {
		return err
	}
	err = do(conn, ch)
	_ = r.hangUp(ctx, conn) // every request has had its answer
	return err
}

func uniqueName() string { return "siltmq-bench-" + strings.ToLower(rand.Text()[:12]) }

func (r *run) declare(conn *client.Conn, ch *client.Channel) error {
	unique := uniqueName()
	r.name = cmp.Or(r.cfg.Queue, unique)
	for i := range r.cfg.Queues {
		name := r.name
		if r.cfg.Queues > 1 {
			name += "-" + strconv.Itoa(i+1)
		}
		r.queues = append(r.queues, name)
		r.keys = append(r.keys, []byte(name))
		if err := r.ensureQueue(conn, ch, name); err != nil {
			return fmt.Errorf("queue %q: %w", name, err)
		}
	}
	r.identify(conn.Server())
	r.report.heading(r.cfg, r.product, r.durability)
	if r.api != nil {
		return r.declareShovel(conn, ch)
	}
	if !r.cfg.Fanout || r.cfg.Producers == 0 {
		return nil
	}
	r.exchange = []byte(unique)
	r.keys = [][]byte{nil}
	if err := r.declareExchange(ch, unique, "fanout"); err != nil {
		return err
	}
	for _, name := range r.queues {
		if _, err := r.call(r.ctx, ch, &wire.QueueBind{Queue: name, Exchange: unique}); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) declareExchange(ch *client.Channel, name, kind string) error {
	_, err := r.call(r.ctx, ch, &wire.ExchangeDeclare{Exchange: name, Type: kind, Durable: true})
	// Without an answer the exchange may exist all the same.
	if _, refused := errors.AsType[*client.CloseError](err); !refused {
		r.madeExchange = name
	}
	return err
}

const unknownDurability = "unknown"

// identify works out whether a confirm means that the message is on disk.
func (r *run) identify(server wire.Table) {
	product, _ := server["product"].(string)
	version, _ := server["version"].(string)
	sync, _ := server["sync"].(string)
	r.product = strings.TrimSpace(product + " " + version)
	r.durability = unknownDurability
	switch known := product == "RabbitMQ" && !r.found; {
	case sync == "always" || sync == "never":
		r.durability = "sync " + sync
	case known && r.cfg.QueueType == quorumQueue:
		r.durability = "sync always"
	case known:
		r.durability = "sync never"
	}
}

// ensureQueue uses a queue that exists as it is, and declares one that does not.
func (r *run) ensureQueue(conn *client.Conn, ch *client.Channel, name string) error {
	if r.cfg.Queue != "" {
		err := r.findQueue(conn, name)
		refusal, refused := errors.AsType[*client.CloseError](err)
		missing := refused && refusal.Code == wire.NotFound
		if !missing || r.cfg.Producers == 0 {
			return err
		}
	}
	_, err := r.call(r.ctx, ch, &wire.QueueDeclare{Queue: name, Durable: true, Arguments: wire.Table{"x-queue-type": cmp.Or(r.cfg.QueueType, classicQueue)}})
	// Without an answer the queue may exist all the same.
	if _, refused := errors.AsType[*client.CloseError](err); !refused && !r.cfg.Keep {
		r.madeQueues = append(r.madeQueues, name)
	}
	return err
}

// findQueue asks on a channel of its own, because a missing queue closes it.
func (r *run) findQueue(conn *client.Conn, name string) error {
	ctx, cancel := r.withTimeout(r.ctx)
	defer cancel()
	ch, err := conn.Channel(ctx, client.Handler{})
	if err != nil {
		return err
	}
	answer, err := ch.Call(ctx, &wire.QueueDeclare{Queue: name, Passive: true})
	if err != nil {
		return err
	}
	r.found = true
	r.backlog += int64(answer.(*wire.QueueDeclareOk).MessageCount)
	return ch.Close(ctx)
}

// remove deletes what declare made, even after an interrupt.
func (r *run) remove(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	// The shovel goes first, or it would declare its queues again.
	return errors.Join(r.removeShovel(ctx), r.removeQueues(ctx))
}

func (r *run) removeQueues(ctx context.Context) error {
	if len(r.madeQueues) == 0 && r.madeExchange == "" {
		return nil
	}
	err := r.administer(ctx, func(_ *client.Conn, ch *client.Channel) error {
		for ; len(r.madeQueues) > 0; r.madeQueues = r.madeQueues[1:] {
			if _, err := r.call(ctx, ch, &wire.QueueDelete{Queue: r.madeQueues[0]}); err != nil {
				return err
			}
		}
		if r.madeExchange == "" {
			return nil
		}
		_, err := r.call(ctx, ch, &wire.ExchangeDelete{Exchange: r.madeExchange})
		return err
	})
	if err == nil {
		return nil
	}
	var left []string
	if n := len(r.madeQueues); n == 1 {
		left = append(left, fmt.Sprintf("queue %q", r.madeQueues[0]))
	} else if n > 1 {
		left = append(left, fmt.Sprintf("queues %q to %q", r.madeQueues[0], r.madeQueues[n-1]))
	}
	if r.madeExchange != "" {
		left = append(left, fmt.Sprintf("exchange %q", r.madeExchange))
	}
	return fmt.Errorf("could not remove %s: %w", strings.Join(left, " and "), err)
}
