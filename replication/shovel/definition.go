package shovel

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/replication/link"
)

// Values of definition.deleteAfter that are not a count.
const (
	never       = -1
	queueLength = -2
)

// definition is a valid shovel of either kind.
type definition struct {
	source, destination end
	ackMode             link.AckMode
	prefetch            int64
	reconnectDelay      time.Duration
	deleteAfter         int64
	consumerArgs        wire.Table
	// properties replace those of each message, as far as their flags say.
	properties                      wire.Properties
	forwardHeaders, timestampHeader bool
}

// end is a source or a destination. Names that were not given are nil.
type end struct {
	inProcess            bool
	uris                 []link.URI
	queue, exchange, key *string
	queueArgs            wire.Table
	predeclared          bool
	declarations         []wire.Method
}

func newDefinition() *definition {
	return &definition{ackMode: link.OnConfirm, prefetch: 1000, reconnectDelay: 5 * time.Second, deleteAfter: never}
}

var errUnknownKey = errors.New("is not a known key")

var plainName = regexp.MustCompile(`^[\w.-]{1,60}$`)

// safeName returns a key for use in an error, unless it might be a URI in the wrong place, with its password.
func safeName(key string) string {
	if plainName.MatchString(key) {
		return key
	}
	return "an odd name"
}

// set takes one key of a dynamic shovel. The value is of a type that
// wire.Table can hold. Errors read as the rest of a sentence about the key.
func (d *definition) set(key string, v any) (err error) {
	switch key {
	case "ack-mode":
		mode, _ := v.(string)
		d.ackMode = link.AckMode(strings.ReplaceAll(mode, "_", "-"))
		if d.ackMode != link.OnConfirm && d.ackMode != link.OnPublish && d.ackMode != link.NoAck {
			err = errors.New("must be on-confirm, on-publish or no-ack")
		}
	case "reconnect-delay":
		d.reconnectDelay, err = seconds(v)
	case "src-prefetch-count", "prefetch-count":
		// Zero asks for no limit, but every buffer has one.
		d.prefetch, err = number(v, 0, math.MaxUint16)
		if d.prefetch == 0 {
			d.prefetch = math.MaxUint16
		}
	case "src-delete-after", "delete-after":
		d.deleteAfter, err = deleteAfter(v)
	case "src-consumer-args":
		d.consumerArgs, err = table(v)
	case "dest-publish-properties", "publish-properties":
		d.properties, err = properties(v)
	case "dest-add-forward-headers", "add-forward-headers":
		d.forwardHeaders, err = boolean(v)
	case "dest-add-timestamp-header", "add-timestamp-header":
		d.timestampHeader, err = boolean(v)
	case "src-address", "dest-address", "dest-properties", "dest-application-properties", "dest-message-annotations":
		err = errors.New("belongs to AMQP 1.0, which is unsupported")
	default:
		if rest, ok := strings.CutPrefix(key, "src-"); ok {
			return d.source.set(rest, v)
		}
		if rest, ok := strings.CutPrefix(key, "dest-"); ok {
			return d.destination.set(rest, v)
		}
		err = errUnknownKey
	}
	return err
}

func (e *end) set(key string, v any) (err error) {
	switch key {
	case "protocol":
		e.inProcess = v == "local"
		if v == "amqp10" {
			err = errors.New("asks for AMQP 1.0, which is unsupported; use amqp091")
		} else if !e.inProcess && v != "amqp091" {
			err = errors.New("must be amqp091 or local")
		}
	case "uri":
		e.uris, err = uris(v)
	case "queue":
		e.queue, err = optionalName(v)
	case "exchange":
		e.exchange, err = optionalName(v)
	case "exchange-key":
		e.key, err = optionalName(v)
	case "queue-args":
		e.queueArgs, err = table(v)
	case "predeclared":
		e.predeclared, err = boolean(v)
	default:
		err = errUnknownKey
	}
	return err
}

// finish checks the keys against each other. spell gives a key's name in the
// form that the user wrote.
func (d *definition) finish(spell func(key string) string) error {
	for _, side := range []struct {
		prefix string
		*end
	}{{"src-", &d.source}, {"dest-", &d.destination}} {
		queue := spell(side.prefix + "queue")
		switch {
		case side.uris == nil:
			return fmt.Errorf("%s is missing", spell(side.prefix+"uri"))
		case side.queue != nil && side.exchange != nil:
			return fmt.Errorf("%s and %s cannot both be given", queue, spell(side.prefix+"exchange"))
		case side.queue != nil && *side.queue == "" && lastQueueDeclaration(side.declarations) == nil:
			return fmt.Errorf("%s is empty", queue)
		}
		for i := range side.uris {
			if side.inProcess {
				side.uris[i] = side.uris[i].InProcess()
			}
		}
	}
	switch source := &d.source; {
	case source.queue == nil && source.exchange == nil:
		return fmt.Errorf("%s or %s is needed", spell("src-queue"), spell("src-exchange"))
	case source.exchange != nil && *source.exchange == "":
		return fmt.Errorf("%s is empty, and the default exchange cannot be bound to", spell("src-exchange"))
	case d.ackMode == link.NoAck && d.deleteAfter != never:
		return fmt.Errorf("%s cannot be counted with an %s of no-ack", spell("src-delete-after"), spell("ack-mode"))
	}
	return nil
}

func lastQueueDeclaration(declarations []wire.Method) (last *wire.QueueDeclare) {
	for _, m := range declarations {
		if q, ok := m.(*wire.QueueDeclare); ok {
			last = q
		}
	}
	return last
}

// names returns the queues, exchanges and routing keys that were given, by their keys.
func (d *definition) names() map[string]string {
	names := map[string]string{}
	for prefix, e := range map[string]*end{"src-": &d.source, "dest-": &d.destination} {
		for key, name := range map[string]*string{"queue": e.queue, "exchange": e.exchange, "exchange-key": e.key} {
			if name != nil {
				names[prefix+key] = *name
			}
		}
	}
	return names
}
