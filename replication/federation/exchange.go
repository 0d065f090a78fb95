package federation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/route"
	"github.com/siltmq/siltmq/replication/link"
)

const (
	// checkPeriod is how often a link looks whether its exchanges are still at
	// the upstream, since nothing tells it of their deletion.
	checkPeriod = 5 * time.Second

	staleBufferWarning = "the buffer at the upstream keeps the expires, message-ttl and queue-type that it was made with; delete it there to apply new ones"
)

// A buffer is fed through an exchange, its inlet, which holds the mirrored
// bindings. AMQP cannot list bindings, so each start drops the old ones by
// building the inlet with the other suffix.
const (
	suffixA = " A"
	suffixB = " B"
)

// bufferName is the queue at the upstream in which messages wait for us.
func (p *plan) bufferName(upstreamVHost string) string {
	name := fmt.Sprintf("federation: %s -> %s", p.remote, p.clusterName)
	switch {
	case upstreamVHost != p.vhost:
		return name + ":" + p.vhost + ":" + p.name
	case p.remote != p.name:
		return name + ":" + p.name
	}
	return name
}

func (p *plan) downstream() route.Downstream {
	return route.Downstream{Name: p.clusterName, VHost: p.vhost, MaxHops: p.maxHops}
}

func (l *federatedLink) runExchange(ctx context.Context, a *link.Attempt, e ends) error {
	defer l.feed.close()
	buffer := l.bufferName(e.uri.VHost)
	m, err := l.prepareUpstream(ctx, e, buffer)
	if err != nil {
		return fmt.Errorf("upstream: %w", err)
	}
	recorder := newExchangeRecorder(&l.plan, e.uri, m.upstreamCluster)
	pump, err := a.Pump(ctx, l.flow(e, buffer, recorder.address))
	if err != nil {
		return err
	}
	if _, err := pump.Consume(ctx, l.consumerTag, nil); err != nil {
		return err
	}
	check := time.NewTicker(checkPeriod)
	defer check.Stop()
	for err == nil {
		select {
		case <-l.feed.wake:
			err = m.sync(ctx)
		case <-check.C:
			_, err = link.Call(ctx, e.up, passiveDeclare(l.remote), passiveDeclare(buffer+m.suffix))
		case <-pump.Done():
			return pump.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("upstream: %w", err)
}

func passiveDeclare(name string) wire.Method {
	return &wire.ExchangeDeclare{Exchange: name, Type: "fanout", Passive: true}
}

func refusedWith(err error, code uint16) bool {
	refusal, ok := errors.AsType[*client.CloseError](err)
	return ok && refusal.Code == code
}

// prepareUpstream leaves the buffer with one inlet, which has the current bindings.
func (l *federatedLink) prepareUpstream(ctx context.Context, e ends, buffer string) (*mirror, error) {
	if len(buffer+suffixA) > wire.MaxShortString {
		return nil, fmt.Errorf("the buffer's name %q is longer than %d bytes", buffer, wire.MaxShortString-len(suffixA))
	}
	x, ok := l.broker.Exchange(l.vhost, l.name)
	if !ok {
		return nil, errors.New("the local exchange is gone")
	}
	likeLocal := &wire.ExchangeDeclare{
		Exchange: l.remote, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal, Arguments: x.Arguments,
	}
	if _, err := link.Ensure(ctx, e.up, passiveDeclare(l.remote), likeLocal); err != nil {
		return nil, err
	}
	if err := l.declareBuffer(ctx, e.up, buffer); err != nil {
		return nil, err
	}
	exists := map[string]bool{}
	for _, suffix := range []string{suffixA, suffixB} {
		_, err := link.Call(ctx, e.up, passiveDeclare(buffer+suffix))
		exists[suffix] = err == nil
		if err != nil && !refusedWith(err, wire.NotFound) {
			return nil, err
		}
	}
	// fill gives one inlet all the bindings, and only then deletes the other.
	fill := func(suffix, replaced string) (*mirror, error) {
		m := newMirror(l, e, buffer, suffix)
		_, err := link.Call(ctx, e.up, &wire.QueueBind{Queue: buffer, Exchange: buffer + suffix})
		if err == nil {
			err = m.sync(ctx)
		}
		if err == nil {
			_, err = link.Call(ctx, e.up, &wire.ExchangeDelete{Exchange: buffer + replaced})
		}
		return m, err
	}
	fresh := suffixA
	old := suffixB
	if exists[suffixA] && exists[suffixB] {
		// A start was cut short, and either may lack bindings.
		if _, err := fill(old, fresh); err != nil {
			return nil, err
		}
	} else if exists[suffixA] {
		fresh, old = old, fresh
	}
	if err := l.declareInlet(ctx, e, buffer+fresh); err != nil {
		return nil, err
	}
	return fill(fresh, old)
}

func (l *federatedLink) declareBuffer(ctx context.Context, up *client.Conn, buffer string) error {
	arguments := wire.Table{purposeArgument: "federation", "x-queue-type": l.queueType}
	if l.expires != unset {
		arguments["x-expires"] = l.expires
	}
	if l.messageTTL != unset {
		arguments["x-message-ttl"] = l.messageTTL
	}
	_, err := link.Call(ctx, up, &wire.QueueDeclare{Queue: buffer, Durable: true, Arguments: arguments})
	stale := false
	if refusedWith(err, wire.PreconditionFailed) {
		// Replacing it would lose what it holds and what comes meanwhile.
		if _, missing := link.Call(ctx, up, &wire.QueueDeclare{Queue: buffer, Passive: true}); missing == nil {
			l.log.Warn(staleBufferWarning, "buffer", buffer)
			stale = true
			err = nil
		}
	}
	l.staleBuffer.Store(stale)
	return err
}

// declareInlet takes a connection of its own, since a RabbitMQ without its
// federation plugin may close it. A fanout will then do: exchangeRecorder drops
// what the inlet should have.
func (l *federatedLink) declareInlet(ctx context.Context, e ends, name string) error {
	conn, err := l.connector.Dial(ctx, e.uri)
	if err != nil {
		return err
	}
	defer link.Close(conn)
	inlet := &wire.ExchangeDeclare{
		Exchange: name, Type: route.FederationKind, Durable: true, AutoDelete: true, Internal: true, Arguments: l.downstream().Arguments(),
	}
	inlet.Arguments[purposeArgument] = "federation"
	_, err = link.Call(ctx, conn, inlet)
	if refusal, ok := errors.AsType[*client.CloseError](err); ok && strings.Contains(refusal.Text, "exchange type") {
		inlet.Type = "fanout"
		inlet.Arguments = wire.Table{purposeArgument: "federation"}
		_, err = link.Call(ctx, e.up, inlet)
	}
	return err
}
