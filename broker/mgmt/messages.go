package mgmt

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"math"
	"net/http"
	"unicode/utf8"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// One get returns at most so many messages, and stops after so many bytes.
const (
	maxGetCount = 10_000
	maxGetBytes = 64 << 20
)

func (s *Server) messageRoutes() []route {
	return []route{
		on("POST /api/exchanges/{vhost}/{exchange}/publish", management, inSession(s.publish)),
		on("POST /api/queues/{vhost}/{queue}/get", management, inSession(getMessages)),
		on("GET /api/queues/{vhost}/{queue}/messages", management, inSession(s.browse)),
		on("GET /api/queues/{vhost}/{queue}/export", management, inSession(exportMessages)),
		on("POST /api/messages", management, importMessages),
		on("POST /api/messages/{vhost}", management, importMessages),
		on("POST /api/messages/{vhost}/{queue}", management, importMessages),
	}
}

func (s *Server) publish(c *call, session *broker.Session) (any, error) {
	var body struct {
		Properties publishedProperties `json:"properties"`
		RoutingKey string              `json:"routing_key"`
		Payload    *string             `json:"payload"`
		Encoding   string              `json:"payload_encoding"`
	}
	// Base64 makes a body a third larger.
	if err := c.decodeUpTo(int64(s.broker.Limits().MaxMessageSize)/3*4+maxBody, flatWeight, &body); err != nil {
		return nil, err
	}
	if body.Payload == nil || len(body.RoutingKey) > wire.MaxShortString {
		return nil, badRequest("a message needs a payload, and a routing_key of at most %d bytes", wire.MaxShortString)
	}
	m := []broker.Publishing{{Exchange: []byte(c.exchange("exchange")), RoutingKey: []byte(body.RoutingKey)}}
	var err error
	switch body.Encoding {
	case "base64":
		m[0].Body, err = base64.StdEncoding.DecodeString(*body.Payload)
		if err != nil {
			return nil, badRequest("the payload is not base64: %v", err)
		}
	case "string", "":
		m[0].Body = []byte(*body.Payload)
	default:
		return nil, badRequest("payload_encoding must be string or base64")
	}
	m[0].Properties, err = body.Properties.encode()
	if err != nil {
		return nil, err
	}
	if alarm := s.broker.Alarm(); alarm != nil {
		return nil, &failure{
			status: http.StatusServiceUnavailable,
			Code:   "blocked",
			Reason: "Publishers are blocked: the node is " + alarm.Reason(),
		}
	}
	err = send(c, session, m)
	answer := object{"routed": !m[0].Unroutable}
	if len(body.Properties.ignored) > 0 {
		answer["ignored_properties"] = body.Properties.ignored
	}
	return answer, err
}

// send publishes messages, and returns once they are safe or the client has gone.
func send(c *call, session *broker.Session, m []broker.Publishing) error {
	publisher := session.NewPublisher(c.Context().Done(), nil)
	if _, err := publisher.Add(m); err != nil {
		return err
	}
	stored := make(chan error, 1)
	publisher.Send(func(refused []int, err error) {
		if err == nil && len(refused) > 0 {
			err = badRequest("Unable to publish message. Check queue limits.")
		}
		if errors.Is(err, queue.ErrUnavailable) {
			err = &failure{status: http.StatusServiceUnavailable, Code: "unavailable", Reason: err.Error()}
		}
		stored <- err
	})
	select {
	case err := <-stored:
		return err
	case <-c.Context().Done():
		return &failure{
			status: http.StatusServiceUnavailable,
			Code:   "unavailable",
			Reason: "The request ended before its message was confirmed",
		}
	}
}

// reportLoss answers a purge or a deletion. RabbitMQ's clients expect no body, so the counts must be asked for.
func (c *call) reportLoss(lost *tally) any {
	if !c.flag("report") {
		return noContent
	}
	return lost.depth()
}

type messageJSON struct {
	Exchange     string         `json:"exchange"`
	RoutingKey   string         `json:"routing_key"`
	Redelivered  bool           `json:"redelivered"`
	MessageCount *int64         `json:"message_count,omitzero"`
	Properties   propertiesJSON `json:"properties"`
	Encoding     string         `json:"payload_encoding"`
	PayloadBytes int            `json:"payload_bytes"`
	// payload is left to writeMessages.
	payload []byte
}

var errEncoding = badRequest("encoding must be auto or base64")

// showMessage shows payload, which is all or part of a body of that size.
func showMessage(d *queue.Delivery, payload []byte, size int, alwaysBase64 bool) messageJSON {
	if len(payload) < size && !alwaysBase64 {
		payload = withoutCutCharacter(payload)
	}
	m := messageJSON{
		Exchange:     string(d.Exchange),
		RoutingKey:   string(d.RoutingKey),
		Redelivered:  d.Redelivered,
		Properties:   showProperties(message.AMQP091(&d.Content)),
		Encoding:     "string",
		PayloadBytes: size,
		payload:      payload,
	}
	if alwaysBase64 || !utf8.Valid(payload) {
		m.Encoding = "base64"
	}
	return m
}

// shownMemory is about what a message takes while it waits to be written.
func shownMemory(d *queue.Delivery, payload []byte) int64 {
	return 512 + nestedWeight*int64(len(d.Properties)) + int64(len(payload))
}

var ackModes = map[string]queue.Outcome{
	"ack_requeue_true":     queue.Requeue,
	"reject_requeue_true":  queue.Requeue,
	"ack_requeue_false":    queue.Ack,
	"reject_requeue_false": queue.Reject,
}

// getRoom is the memory of one get, whose size is known only as its messages come.
type getRoom struct {
	call       *call
	used, paid int64
	// full says that a message did not fit, and err why, if it could not be paid for.
	full bool
	err  error
}

// take reports whether n more bytes fit. It pays once, for them and a share more.
func (r *getRoom) take(n int64) bool {
	if need := r.used + n; need > r.paid && r.paid == freeMemory {
		requests := r.call.server.config.Memory.Requests
		r.paid = max(need, min(need+min(maxGetBytes, requests.Limit()/2), requests.Largest()))
		r.err = r.call.charge(r.paid)
	}
	r.used += n
	r.full = r.err != nil || r.used > r.paid
	return !r.full
}

func getMessages(c *call, session *broker.Session) (any, error) {
	body := struct {
		Count, Truncate   integer
		AckMode, Encoding string
	}{Count: 1, Truncate: math.MaxInt, Encoding: "auto"}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	outcome, known := ackModes[body.AckMode]
	switch {
	case !known:
		return nil, badRequest("ackmode must be ack_requeue_true, reject_requeue_true, ack_requeue_false or reject_requeue_false")
	case body.Count < 0 || body.Count > maxGetCount || body.Truncate < 0:
		return nil, badRequest("count must be from 0 to %d, and truncate must not be negative", maxGetCount)
	case body.Encoding != "auto" && body.Encoding != "base64":
		return nil, errEncoding
	}

	var messages []*messageJSON
	var sources []*broker.Source
	var ids []uint64
	var err error
	room := getRoom{call: c, paid: freeMemory}
	wantsMore := func() bool { return len(messages) < int(body.Count) && room.used < maxGetBytes && !room.full }
	found := true
	for found && err == nil && wantsMore() {
		found, err = session.Get(c.names["queue"], false, func(d *queue.Delivery, from *broker.Source, remaining int64) {
			sources = append(sources, from)
			ids = append(ids, d.ID)
			payload := d.Body[:min(len(d.Body), int(body.Truncate))]
			if room.take(shownMemory(d, payload)) {
				m := showMessage(d, bytes.Clone(payload), len(d.Body), body.Encoding == "base64")
				m.MessageCount = &remaining
				messages = append(messages, &m)
			}
		})
	}
	if len(messages) == 0 {
		err = cmp.Or(err, room.err)
	}
	// Messages are removed only after the answer was written, so that a
	// request that fails loses none.
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if err != nil {
			c.fail(err)
		} else {
			err = cmp.Or(writeMessages(c, "", messages, ""), c.Context().Err())
		}
		if err != nil {
			outcome = queue.Requeue
		}
		if outcome == queue.Requeue && len(ids) > 0 && sources[0].CountsReturns() {
			outcome = queue.Unseen // looking must not use up the delivery limit
		}
		if removes := outcome != queue.Requeue && outcome != queue.Unseen; removes && len(messages) > 0 {
			c.record(audit.Event{
				Type: "messages.taken", Class: audit.Taken, VHost: c.names["vhost"], Name: c.names["queue"],
				Messages: new(int64(len(messages))), Details: object{"ackmode": body.AckMode},
			})
		}
		publisher := session.NewPublisher(nil, nil)
		for i := range ids {
			if i == len(messages) { // there was no room for it
				outcome = queue.Unseen
			}
			publisher.Settle(sources[i], outcome, ids[i:i+1])
		}
		publisher.Send(func([]int, error) {}) // a lost settlement only causes a redelivery
	}), nil
}
