package shovel

import (
	"context"
	"fmt"
	"strings"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/replication/link"
)

// mover is what a shovel remembers from one connection to the next. It belongs
// to the link's goroutine, which lends it to a pump while that runs.
type mover struct {
	*definition
	id
	clusterName func() string
	// total is the number of messages to move, never, or queueLength until that is known.
	total int64
	// moveIDs is set once the destination has refused a user_id.
	moveIDs bool
}

func (m *mover) run(ctx context.Context, a *link.Attempt) error {
	// The destination comes first, so that nothing is taken from a queue, or
	// gathers at an exchange, that could only be given back or dropped.
	to, err := m.openDestination(ctx, a)
	if err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	from, err := m.source.open(ctx, a)
	if err == nil && m.source.exchange != nil {
		err = m.source.subscribe(ctx, &from)
	}
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	flow := m.flow(a, from, to)
	if m.total == queueLength {
		m.total = from.depth
	}
	if m.total != never {
		flow.Limit = m.total - a.Forwarded()
		if flow.Limit <= 0 {
			return link.ErrFinished
		}
		flow.Prefetch = int(min(m.prefetch, flow.Limit))
	}
	pump, err := a.Pump(ctx, flow)
	if err == nil {
		_, err = pump.Consume(ctx, "", m.consumerArgs)
	}
	if err == nil {
		err = pump.Wait(ctx)
	}
	return err
}

func (m *mover) flow(a *link.Attempt, from, to opened) link.Flow {
	r := m.rewriter(from, to)
	return link.Flow{
		Source:      from.Conn,
		Destination: to.Conn,
		Queue:       from.queue,
		AckMode:     m.ackMode,
		Prefetch:    int(m.prefetch),
		Mandatory:   true,
		Temporary:   m.source.exchange != nil,
		Address:     r.address,
		Redial: func(ctx context.Context, again *link.Attempt) (*client.Conn, error) {
			var err error
			to, err = m.openDestination(ctx, again)
			if err != nil {
				return nil, err
			}
			*r = *m.rewriter(from, to)
			return to.Conn, nil
		},
		Recheck: func(ctx context.Context, _ *client.Conn, cause *client.CloseError) error {
			switch {
			case cause.Code == wire.AccessRefused || cause.Code == wire.NotFound:
				return m.checkDestination(ctx, a, to)
			case cause.Code == wire.PreconditionFailed && strings.Contains(cause.Text, "user_id") && !m.moveIDs:
				m.moveIDs = true
				return fmt.Errorf("%w; from now on user_id travels in the header %s", cause, userHeader)
			}
			return nil
		},
	}
}

func (m *mover) openDestination(ctx context.Context, a *link.Attempt) (opened, error) {
	to, err := m.destination.open(ctx, a)
	if err != nil {
		return to, err
	}
	return to, m.checkDestination(ctx, a, to)
}

// checkDestination finds what would refuse every message: a missing exchange or permission.
func (m *mover) checkDestination(ctx context.Context, a *link.Attempt, to opened) error {
	exchange, key := m.destination.address(to)
	if exchange == nil {
		return nil // each message has its own
	}
	if len(exchange) > 0 {
		if _, err := link.Call(ctx, to.Conn, &wire.ExchangeDeclare{Exchange: string(exchange), Type: "direct", Passive: true}); err != nil {
			return err
		}
	}
	return a.CheckPublish(ctx, to.Conn, exchange, key)
}

func (m *mover) rewriter(from, to opened) *rewriter {
	r := &rewriter{overrides: &m.properties, addsTimestamp: m.timestampHeader, moveIDs: m.moveIDs}
	r.exchange, r.key = m.destination.address(to)
	if m.forwardHeaders {
		hop := wire.Table{
			"shovelled-by": m.clusterName(), "shovel-type": m.kind(), "shovel-name": m.name,
			"src-uri": from.uri.String(), "dest-uri": to.uri.String(),
		}
		if m.vhost != "" {
			hop["shovel-vhost"] = m.vhost
		}
		for key, name := range m.names() {
			hop[key] = name
		}
		r.hop = wire.AppendTable([]byte{'F'}, hop)
	}
	return r
}
