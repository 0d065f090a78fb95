package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// RabbitMQ's delayed exchange stores a message, routes it nowhere for now, and
// so returns it if it is mandatory. Taking that for a refusal would store one
// more copy with each retry. Ignoring it would lose a message with an x-delay
// that an ordinary exchange cannot route. So a pump asks for the exchange's type:
// to a delayed one such a message is not mandatory, and from any other a return
// parks it without retries, since a delayed exchange may be bound behind.

const (
	delayHeader = "x-delay"
	delayedType = "x-delayed-message"
	// typeLifetime is how long the types of exchanges are remembered.
	typeLifetime = time.Minute
)

// delayedExchanges remembers which exchanges of a destination are delayed ones.
type delayedExchanges struct {
	known map[string]bool
	// expiry signals when known is too old.
	expiry <-chan time.Time
}

// mayDelay reports whether RabbitMQ's plugin would store a message that came to it.
func (to *destination) mayDelay(exchange, properties []byte) bool {
	if !to.foreign || len(exchange) == 0 || !bytes.Contains(properties, []byte(delayHeader)) {
		return false
	}
	var parsed wire.Properties
	if parsed.Parse(properties) != nil {
		return false
	}
	header, _ := wire.FindField(parsed.Headers, delayHeader)
	delay := delayOf(header)
	return delay >= 1 && delay <= math.MaxUint32
}

// delayOf reads a header as RabbitMQ's plugin does, which takes fewer forms than
// this broker. It returns zero where the plugin ignores the header.
func delayOf(header wire.Field) (delay int64) {
	switch header.Type {
	case 'B', 's', 'u', 'I', 'i', 'l':
		delay, _ = header.Int()
	case 'S', 'x':
		delay, _ = strconv.ParseInt(string(header.Value), 10, 64)
	case 'f', 'd':
		switch value, _ := header.Decode(); value := value.(type) {
		case float32:
			delay = int64(value)
		case float64:
			delay = int64(value)
		}
	}
	return delay
}

// isDelayedExchange reports false if the destination does not tell.
func (to *destination) isDelayedExchange(ctx context.Context, exchange []byte) bool {
	cache := &to.delayed
	select {
	case <-cache.expiry:
		cache.known = nil
	default:
	}
	if cache.known == nil {
		cache.known = map[string]bool{}
		cache.expiry = time.After(typeLifetime)
	}
	delayed, known := cache.known[string(exchange)]
	if !known {
		delayed = askIfDelayed(ctx, to.conn, string(exchange))
		cache.known[string(exchange)] = delayed
	}
	return delayed
}

// askIfDelayed uses the only place where AMQP gives an exchange's type: the
// refusal of a declaration with another. The invalid argument makes sure that
// the declaration never creates one.
func askIfDelayed(ctx context.Context, conn *client.Conn, exchange string) bool {
	_, err := Call(ctx, conn, &wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Arguments: wire.Table{"alternate-exchange": false}})
	closed, ok := errors.AsType[*client.CloseError](err)
	hasOtherType := ok && closed.Code == wire.PreconditionFailed && strings.Contains(closed.Text, "inequivalent arg 'type'")
	if !hasOtherType {
		return false
	}
	return strings.HasSuffix(strings.TrimRight(closed.Text, "'"), "'"+delayedType)
}

func delayedReturnRefusal(exchange string) *refusal {
	return &refusal{retry: retryNever, cause: fmt.Errorf(
		"exchange %q returned a message with an %s, which it either cannot route or has stored; "+
			"if its type is %s, the link needs the configure permission on it to learn that", exchange, delayHeader, delayedType)}
}
