package link

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// blockedCheckPeriod is how often a link samples whether its destination blocks
// publishers, for its status alone. A block that is shorter may never show.
const blockedCheckPeriod = time.Second

// blocksPublishers returns an error if conn's broker has said that it reads no publishes.
func blocksPublishers(conn *client.Conn) error {
	if reason, blocked := conn.Blocked(); blocked {
		return fmt.Errorf("the destination blocks publishers: %q", reason)
	}
	return nil
}

// CheckPublish finds out whether conn may publish to an exchange, before a
// message is taken from the source for it. It waits while the broker blocks
// publishers. A nil key stands for any.
func (a *Attempt) CheckPublish(ctx context.Context, conn *client.Conn, exchange, key []byte) error {
	if len(a.pumps) == 0 && !a.redialing { // or else the pump reports the state
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() { a.watchBlocked(watching, conn) })
		defer watcher.Wait()
		defer stop()
	}
	err := publishAndRollBack(ctx, conn, exchange, key)
	closed, ok := errors.AsType[*client.CloseError](err)
	switch {
	case !ok || conn.Err() != nil:
		return err
	case closed.Code != wire.AccessRefused:
		return nil // the fault may lie in the trial message
	case key == nil && strings.Contains(closed.Text, "access to topic"):
		return nil // the keys of real messages may be allowed
	}
	return err
}

// publishAndRollBack has the broker check a publish, which then comes to nothing.
func publishAndRollBack(ctx context.Context, conn *client.Conn, exchange, key []byte) error {
	ch, err := conn.Channel(ctx, client.Handler{})
	if err != nil {
		return err
	}
	if _, err := ch.Call(ctx, &wire.TxSelect{}); err != nil {
		return err
	}
	// RabbitMQ routes it even so, and one of its exchange types remembers what it routes.
	trial := wire.Properties{Flags: wire.FlagHeaders, Headers: wire.AppendField(nil, "x-recent-history-no-store", true)}
	batch := ch.NewBatch()
	if err := batch.Publish(exchange, key, false, trial.Append(nil), nil); err != nil {
		return err
	}
	if err := batch.Flush(); err != nil {
		return err
	}
	if _, err := ch.Call(ctx, &wire.TxRollback{}); err != nil {
		return err
	}
	return ch.Close(ctx)
}

func (a *Attempt) watchBlocked(ctx context.Context, conn *client.Conn) {
	tick := time.NewTicker(blockedCheckPeriod)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if cause := blocksPublishers(conn); cause != nil {
				a.link.enter(broker.LinkBlocked, cause)
			}
		case <-ctx.Done():
			return
		}
	}
}
