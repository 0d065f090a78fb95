package broker_test

import (
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// textFormat is that of a protocol whose only property is a subject.
const textFormat envelope.Format = 200

type textCodec struct{}

func (textCodec) Parse(subject []byte, p *wire.Properties) error {
	*p = wire.Properties{Flags: wire.FlagType | wire.FlagDeliveryMode, Type: subject, DeliveryMode: wire.Persistent}
	return nil
}

func init() { message.Register(textFormat, textCodec{}) }

// startDeadLettering returns a session with the queue "q", which dead-letters to "dead".
func startDeadLettering(t *testing.T, wrap func(queue.Type) queue.Type) *broker.Session {
	types := map[string]queue.Type{"classic": wrap(newClassicType(t))}
	b, err := broker.New(broker.Config{Definitions: meta.NewMemory(), Types: types})
	must(t, err)
	t.Cleanup(b.Close)
	must(t, b.Put(meta.VHost{Name: "/"}))
	s, err := b.ConnectTrusted("/", nil)
	must(t, err)
	for name, arguments := range map[string]map[string]any{"q": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}, "dead": nil} {
		_, err := s.DeclareQueue(meta.Queue{Name: name, Durable: true, Arguments: arguments}, false)
		must(t, err)
	}
	return s
}

func rejectFirst(t *testing.T, s *broker.Session, name string) {
	p := s.NewPublisher(nil, nil)
	found, err := s.Get(name, false, func(d *queue.Delivery, from *broker.Source, _ int64) {
		p.Settle(from, queue.Reject, []uint64{d.ID})
	})
	if must(t, err); !found {
		t.Fatalf("%s is empty", name)
	}
	send(t, p)
}

func propertiesOf(t *testing.T, m *queue.Found) (p wire.Properties, headers wire.Table) {
	must(t, p.Parse(message.AMQP091(&m.Content)))
	headers, err := wire.DecodeTable(p.Headers)
	must(t, err)
	return p, headers
}

func TestAMessageIsStoredInItsOwnFormatAndConvertedOnTheWayOut(t *testing.T) {
	s := startDeadLettering(t, func(t queue.Type) queue.Type { return t })
	p := s.NewPublisher(nil, nil)
	_, err := p.Add([]broker.Publishing{{RoutingKey: []byte("q"), Format: textFormat, Properties: []byte("greeting"), Body: []byte("a")}})
	must(t, err)
	send(t, p)
	stored := wantBodies(t, s, "q", "a")[0]
	if converted, _ := propertiesOf(t, &stored); stored.Format != textFormat || string(stored.Properties) != "greeting" || string(converted.Type) != "greeting" {
		t.Fatalf("%+v is converted to %+v", stored, converted)
	}
	rejectFirst(t, s, "q")
	if letter, headers := propertiesOf(t, &wantBodies(t, s, "dead", "a")[0]); string(letter.Type) != "greeting" || headers["x-death"] == nil {
		t.Errorf("its dead letter has %+v", letter)
	}
}

// opening notes the queues that a type opens, so that a test can store what no publisher could.
type opening struct {
	queue.Type
	queues map[string]queue.Queue
}

func (o *opening) Open(def meta.Queue, settings queue.Settings, host queue.Host) (q queue.Queue, err error) {
	q, err = o.Type.Open(def, settings, host)
	o.queues[def.Name] = q
	return q, err
}

func TestAMessageThatCannotBeParsedIsStillDeadLettered(t *testing.T) {
	const garbage = "\xff\xff\xff"
	typ := &opening{queues: map[string]queue.Queue{}}
	s := startDeadLettering(t, func(inner queue.Type) queue.Type { typ.Type = inner; return typ })
	m := queue.Message{Queues: []queue.Queue{typ.queues["q"]}, TTL: queue.Unlimited}
	m.Properties, m.Body = []byte(garbage), []byte("a")
	typ.Apply(&queue.Batch{Messages: []queue.Message{m}}, func([]int, error) {})

	rejectFirst(t, s, "q")
	letter, headers := propertiesOf(t, &wantBodies(t, s, "dead", "a")[0])
	if !wire.Equal(headers["x-unparsed-properties"], []byte(garbage)) || headers["x-death"] == nil || letter.DeliveryMode != wire.Persistent {
		t.Errorf("its dead letter has %+v and %v", letter, headers)
	}
}
