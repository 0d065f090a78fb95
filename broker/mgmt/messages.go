package mgmt

import (
	"encoding/base64"
	"errors"
	"math"
	"net/http"
	"unicode/utf8"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/wire"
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
	}
}

func (s *Server) publish(c *call, session *broker.Session) (any, error) {
	var body struct {
		Properties propertiesJSON `json:"properties"`
		RoutingKey string         `json:"routing_key"`
		Payload    *string        `json:"payload"`
		Encoding   string         `json:"payload_encoding"`
	}
	// Base64 makes a body a third larger.
	if err := c.decodeUpTo(int64(s.broker.Limits().MaxMessageSize)/3*4+maxBody, &body); err != nil {
		return nil, err
	}
	if body.Payload == nil || len(body.RoutingKey) > wire.MaxShortString {
		return nil, badRequest("a message needs a payload, and a routing_key of at most %d bytes", wire.MaxShortString)
	}
	m := []broker.Publishing{{Exchange: []byte(c.exchange("exchange")), RoutingKey: []byte(body.RoutingKey), Body: []byte(*body.Payload)}}
	var err error
	if body.Encoding == "base64" {
		if m[0].Body, err = base64.StdEncoding.DecodeString(*body.Payload); err != nil {
			return nil, badRequest("the payload is not base64: %v", err)
		}
	} else if body.Encoding != "string" && body.Encoding != "" {
		return nil, badRequest("payload_encoding must be string or base64")
	}
	if m[0].Properties, err = body.Properties.encode(); err != nil {
		return nil, err
	}
	if alarm := s.broker.Alarm(); alarm != nil {
		return nil, &failure{http.StatusServiceUnavailable, "blocked", "Publishers are blocked: the node is " + alarm.Reason()}
	}
	err = send(c, session, m)
	return object{"routed": !m[0].Unroutable}, err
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
			err = &failure{http.StatusServiceUnavailable, "unavailable", err.Error()}
		}
		stored <- err
	})
	select {
	case err := <-stored:
		return err
	case <-c.Context().Done():
		return &failure{http.StatusServiceUnavailable, "unavailable", "The request ended before its message was confirmed"}
	}
}

type messageJSON struct {
	Exchange     string         `json:"exchange"`
	RoutingKey   string         `json:"routing_key"`
	Redelivered  bool           `json:"redelivered"`
	MessageCount *int64         `json:"message_count,omitzero"`
	Properties   propertiesJSON `json:"properties"`
	Payload      string         `json:"payload"`
	Encoding     string         `json:"payload_encoding"`
	PayloadBytes int            `json:"payload_bytes"`
}

var errEncoding = badRequest("encoding must be auto or base64")

// showMessage shows payload, which is all or part of a body of that size.
func showMessage(d *queue.Delivery, payload []byte, size int, alwaysBase64 bool) messageJSON {
	m := messageJSON{
		Exchange: string(d.Exchange), RoutingKey: string(d.RoutingKey), Redelivered: d.Redelivered,
		Properties: showProperties(d.Properties), Encoding: "string", PayloadBytes: size,
	}
	if !alwaysBase64 && utf8.Valid(payload) {
		m.Payload = string(payload)
	} else {
		m.Payload, m.Encoding = base64.StdEncoding.EncodeToString(payload), "base64"
	}
	return m
}

var ackModes = map[string]queue.Outcome{
	"ack_requeue_true": queue.Requeue, "reject_requeue_true": queue.Requeue, "ack_requeue_false": queue.Ack, "reject_requeue_false": queue.Reject,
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

	messages, size := []messageJSON{}, 0
	var sources []*broker.Source
	var ids []uint64
	var err error
	for found := true; found && err == nil && len(messages) < int(body.Count) && size < maxGetBytes; {
		found, err = session.Get(c.names["queue"], false, func(d *queue.Delivery, from *broker.Source, remaining int64) {
			sources, ids = append(sources, from), append(ids, d.ID)
			payload := d.Body[:min(len(d.Body), int(body.Truncate))]
			m := showMessage(d, payload, len(d.Body), body.Encoding == "base64")
			m.MessageCount = &remaining
			messages, size = append(messages, m), size+len(payload)+len(d.Properties)
		})
	}
	// Messages are removed only after the answer was written, so that a
	// request that fails loses none.
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if err != nil {
			c.fail(err)
		} else {
			c.writeJSON(http.StatusOK, messages)
			err = c.Context().Err()
		}
		if err != nil {
			outcome = queue.Requeue
		}
		if outcome == queue.Requeue && len(ids) > 0 && sources[0].CountsReturns() {
			outcome = queue.Unseen // looking must not use up the delivery limit
		}
		publisher := session.NewPublisher(nil, nil)
		for i := range ids {
			publisher.Settle(sources[i], outcome, ids[i:i+1])
		}
		publisher.Send(func([]int, error) {}) // a lost settlement only causes a redelivery
	}), nil
}
