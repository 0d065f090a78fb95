package message

import (
	"bytes"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// Arrivals gives the messages of one batch their origins. The zero value is ready for use.
type Arrivals struct {
	// encoded backs the origins, until the next batch.
	encoded []byte
}

// Publish records that messages have just arrived from a publisher, whose own encoded origin is given.
func (a *Arrivals) Publish(messages []queue.Message, publisher []byte, now time.Time) {
	a.encoded = envelope.AppendArrival(a.encoded[:0], publisher, now)
	for i := range messages {
		messages[i].Origin = a.encoded
	}
}

// Republish records that stored messages have arrived again. They keep their publishers.
func (a *Arrivals) Republish(messages []queue.Message, now time.Time) {
	a.encoded = a.encoded[:0]
	var earlier, renewed []byte
	for i := range messages {
		m := &messages[i]
		if renewed == nil || !bytes.Equal(m.Origin, earlier) {
			earlier = m.Origin
			from := len(a.encoded)
			a.encoded = envelope.AppendArrival(a.encoded, earlier, now)
			renewed = a.encoded[from:]
		}
		m.Origin = renewed
	}
}

// MakePlain leaves in messages only what a node of release 0.1 can store.
func MakePlain(messages []queue.Message) {
	for i := range messages {
		m := &messages[i].Content
		m.Origin = nil
		m.Properties = AMQP091(m)
		m.Format = envelope.AMQP091
	}
}
