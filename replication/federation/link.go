package federation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/link"
)

// minReconnectDelay keeps a reconnect-delay of 0 from spinning.
const minReconnectDelay = 200 * time.Millisecond

// federatedLink joins one local exchange or queue to one upstream.
type federatedLink struct {
	*link.Link
	plan
	id     string
	broker *broker.Broker
	log    *slog.Logger
	// connector has the permissions of the upstream's author.
	connector link.Connector
	feed      bindingFeed

	lastURI atomic.Pointer[link.URI]
	// staleBuffer says that the buffer was made with other settings.
	staleBuffer atomic.Bool
}

// ends is the connections of one attempt.
type ends struct {
	up, down *client.Conn
	uri      link.URI
}

// startLink starts a link that waits for after, unless that is nil.
func (f *Federation) startLink(p plan, after <-chan struct{}) *federatedLink {
	l := &federatedLink{
		plan: p, id: p.digest(), broker: f.broker,
		log: f.log.With("vhost", p.vhost, "federated_"+string(p.kind), p.name, "upstream", p.upstreamName),
		connector: link.Connector{
			Local: f.local, Author: p.author, Name: fmt.Sprintf("Federation link (upstream: %s, %s: %s)", p.upstreamName, p.kind, p.name),
		},
		feed: bindingFeed{wake: make(chan struct{}, 1)},
	}
	spec := link.Spec{Connector: l.connector, Logger: l.log, Run: func(ctx context.Context, a *link.Attempt) error {
		if p.problem != "" {
			return errors.New(p.problem)
		}
		if after != nil {
			select {
			case <-after:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return l.run(ctx, a)
	}}
	if p.problem == "" {
		spec.ReconnectDelay = max(time.Duration(p.reconnectDelay)*time.Second, minReconnectDelay)
		l.lastURI.Store(&p.uris[0])
	}
	l.Link = link.Start(spec)
	return l
}

func (l *federatedLink) run(ctx context.Context, a *link.Attempt) (err error) {
	if l.rights.refusal != "" {
		return errors.New("this broker: " + l.rights.refusal)
	}
	var e ends
	e.up, e.uri, err = a.Dial(ctx, l.uris)
	if err != nil {
		return err
	}
	l.lastURI.Store(new(e.uri))
	isSameVHost := e.uri.Local() && e.uri.VHost == l.vhost
	if isSameVHost && l.remote == l.name {
		return fmt.Errorf("the %s would be its own upstream", l.kind)
	}
	if e.uri.AsAuthor() && !link.Privileged(l.broker, l.redirectedBy) {
		return fmt.Errorf("upstream %q has another user's permissions on this broker, so a set by %q cannot choose its %s", l.upstreamName, l.redirectedBy, l.kind)
	}
	e.down, err = a.DialAsNode(ctx, l.vhost)
	if err != nil {
		return fmt.Errorf("this broker: %w", err)
	}
	if l.kind == meta.KindQueue {
		return l.runQueue(ctx, a, e)
	}
	return l.runExchange(ctx, a, e)
}

func (l *federatedLink) flow(e ends, queue string, address func(*client.Delivery)) link.Flow {
	return link.Flow{
		Source:      e.up,
		Destination: e.down,
		Queue:       queue,
		Address:     address,
		Permit:      l.keyCheck(),
		AckMode:     link.AckMode(l.ackMode),
		Prefetch:    int(cmp.Or(l.prefetch, math.MaxUint16)),
		Redial:      func(ctx context.Context, a *link.Attempt) (*client.Conn, error) { return a.DialAsNode(ctx, l.vhost) },
	}
}

func (l *federatedLink) status() broker.LinkStatus {
	kind := string(l.kind)
	details := map[string]any{"type": kind, kind: l.name, "upstream": l.upstreamName, "upstream_" + kind: l.remote}
	if uri := l.lastURI.Load(); uri != nil {
		details["uri"] = uri.String()
	}
	if l.staleBuffer.Load() {
		details["warning"] = staleBufferWarning
	}
	return broker.LinkStatus{VHost: l.vhost, Name: l.id, LinkHealth: l.Health(), Details: details}
}
