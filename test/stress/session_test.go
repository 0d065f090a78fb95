//go:build linux && (tools || soak)

package stress

import (
	"context"
	"errors"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// life is one run of the broker's process.
type life struct {
	url, httpURL string
	// killed is set before the kill, so that it explains every error that follows.
	killed atomic.Bool
}

// namesLimit matches a refusal that says what was exceeded.
var namesLimit = regexp.MustCompile(`(?i)(limit|more than|at most|larger than).*\d|\d.*limit|queue is full`)

// errReconnect asks for a new connection.
var errReconnect = errors.New("reconnect")

// connected runs work on a connection, and on a new one whenever a kill ends that.
func (r *run) connected(who string, work func(*client.Conn) error) {
	for r.ctx.Err() == nil {
		conn, l := r.dial(who)
		if conn == nil {
			return
		}
		abandon := context.AfterFunc(r.ctx, func() { _ = conn.Close(r.ctx) })
		err := work(conn)
		abandon()
		_ = conn.Close(r.ctx) // err says more
		if err == nil {
			return
		}
		_, closedByBroker := errors.AsType[*client.CloseError](err)
		if closedByBroker || !l.killed.Load() && !errors.Is(err, errReconnect) {
			r.failf("%s: %w", who, err)
		}
	}
}

// dial keeps trying, since the broker may be down or out of descriptors.
func (r *run) dial(who string) (*client.Conn, *life) {
	ctx, cancel := context.WithTimeout(r.ctx, 2*harness.Patience)
	defer cancel()
	for {
		l := r.life.Load()
		conn, err := client.Dial(ctx, l.url, client.Config{Name: who, Heartbeat: time.Minute})
		if err == nil {
			return conn, l
		}
		refusal, refused := errors.AsType[*client.CloseError](err)
		if ctx.Err() != nil || refused && (refusal.Code != wire.NotAllowed || !namesLimit.MatchString(refusal.Text)) {
			r.failf("%s cannot connect: %w", who, err)
			return nil, nil
		}
		r.sleep(20 * time.Millisecond)
	}
}
