package cluster

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

// jsonCall describes a service that takes one request in JSON, and gives one answer.
type jsonCall struct {
	service string
	// timeout bounds the whole exchange, and maxSize each of its two messages.
	timeout time.Duration
	maxSize int64
}

// send makes the call to the node at address, whose id should be to unless that is zero.
func (j jsonCall) send(ctx context.Context, from *transport.Node, address string, to uint64, request, answer any) error {
	conn, _, err := from.Dial(ctx, address, j.service, to)
	if err != nil {
		return err
	}
	return j.exchange(ctx, conn, request, answer)
}

// exchange makes the call over conn, which it closes.
func (j jsonCall) exchange(ctx context.Context, conn net.Conn, request, answer any) error {
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	_ = conn.SetDeadline(time.Now().Add(j.timeout)) // if this fails, so does the write
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(conn, j.maxSize)).Decode(answer)
}

// receive reads the request on the serving side, and sets the deadline for the answer.
func (j jsonCall) receive(conn net.Conn, request any) error {
	_ = conn.SetDeadline(time.Now().Add(j.timeout)) // if this fails, so does the read
	return json.NewDecoder(io.LimitReader(conn, j.maxSize)).Decode(request)
}
