package mgmt

import (
	"bytes"
	"errors"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// checkAliveness sends a message through a queue of its own. It acts as the
// node, so that a probe's user needs no right to write.
func (s *Server) checkAliveness(c *call) (string, object, error) {
	if reason, _, _ := s.checkStatus()(c); reason != "" {
		return reason, nil, nil
	}
	if reason, details, _ := s.checkAlarms(false)(c); reason != "" {
		return reason, details, nil
	}
	session, err := s.broker.ConnectTrusted(c.names["vhost"], nil)
	if err != nil {
		return "", nil, err
	}
	defer session.Close()
	if err := roundTrip(c, session); err != nil {
		return err.Error(), nil, nil
	}
	return "", nil, nil
}

func roundTrip(c *call, session *broker.Session) error {
	q, err := session.DeclareQueue(meta.Queue{Name: broker.RandomName("aliveness-test-")}, true)
	if err != nil {
		return err
	}
	name := []byte(q.Name)
	noProperties := []byte{0, 0}
	if err := send(c, session, []broker.Publishing{{RoutingKey: name, Properties: noProperties, Body: name}}); err != nil {
		return err
	}
	intact := false
	_, err = session.Get(q.Name, true, func(d *queue.Delivery, _ *broker.Source, _ int64) { intact = bytes.Equal(d.Body, name) })
	if err == nil && !intact {
		err = errors.New("the test message did not come back")
	}
	return err
}
