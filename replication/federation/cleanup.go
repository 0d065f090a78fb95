package federation

import (
	"context"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/link"
)

// cleanupTimeout bounds the deletion of a buffer, at each URI.
const cleanupTimeout = 5 * time.Second

// leftover is the buffer of a link that is no longer defined.
type leftover struct {
	uri link.URI
	// sharers are where the exchange's other links have a buffer of the same name
	// and vhost. One that leads to the same cluster, by whatever address, shares it.
	sharers []link.URI
}

// leftovers returns what p leaves at its upstream, given the plans that its
// exchange has now. Each URI counts, since they need not lead to one cluster.
func (p *plan) leftovers(wanted map[identity]plan) (left []leftover) {
	_, stillDefined := wanted[p.identity]
	hasBuffer := p.kind == meta.KindExchange && p.problem == ""
	if stillDefined || !hasBuffer || p.cleanupMode == "never" {
		return nil
	}
	for _, uri := range p.uris {
		buffer := leftover{uri: uri}
		for _, other := range wanted {
			for _, sharer := range other.uris {
				if sharer.VHost == uri.VHost && other.bufferName(uri.VHost) == p.bufferName(uri.VHost) {
					buffer.sharers = append(buffer.sharers, sharer)
				}
			}
		}
		left = append(left, buffer)
	}
	return left
}

// deleteBuffers removes what a stopped link has left.
func (l *federatedLink) deleteBuffers(left []leftover) {
	for _, at := range left {
		buffer := l.bufferName(at.uri.VHost)
		if len(buffer+suffixA) > wire.MaxShortString {
			continue // it was never made
		}
		if err := l.deleteBuffer(at, buffer); err != nil {
			l.log.Warn("could not delete the buffer at the upstream; if it is there, it fills until it expires or is deleted",
				"uri", at.uri.String(), "buffer", buffer, "reason", err.Error())
		}
	}
}

func (l *federatedLink) deleteBuffer(at leftover, buffer string) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	conn, err := l.connector.Dial(ctx, at.uri)
	if err != nil {
		return err
	}
	defer link.Close(conn)
	if shared, err := l.anyLeadsTo(ctx, at.sharers, clusterAt(conn)); shared || err != nil {
		return err
	}
	_, err = link.Call(ctx, conn,
		&wire.ExchangeDelete{Exchange: buffer + suffixA}, &wire.ExchangeDelete{Exchange: buffer + suffixB}, &wire.QueueDelete{Queue: buffer})
	return err
}

// anyLeadsTo reports whether one of uris leads to a cluster, or why that is unknown.
func (l *federatedLink) anyLeadsTo(ctx context.Context, uris []link.URI, cluster string) (found bool, unknown error) {
	for _, uri := range uris {
		conn, err := l.connector.Dial(ctx, uri)
		if err != nil {
			unknown = fmt.Errorf("the upstream %s may share it: %w", uri, err)
			continue
		}
		found = clusterAt(conn) == cluster
		link.Close(conn)
		if found {
			return true, nil
		}
	}
	return false, unknown
}

func clusterAt(conn *client.Conn) string {
	name, _ := conn.Server()["cluster_name"].(string)
	return name
}
