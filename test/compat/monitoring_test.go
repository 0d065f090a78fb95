package compat_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// shows waits until the API gives these fields of a queue.
func (s *tenant) shows(queue string, want object) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		_, answer := s.admin.Do(http.MethodGet, nil, "queues", s.vhost, queue)
		var got map[string]json.RawMessage
		harness.Check(s.t, json.Unmarshal([]byte(answer), &got))
		for field, value := range want {
			if text := strings.TrimSuffix(string(got[field]), ".0"); text != fmt.Sprint(value) {
				return fmt.Errorf("%s is %q, want %v, in %s", field, text, value, answer)
			}
		}
		return nil
	})
}

func TestQueueShowsItsBytesAndItsHead(t *testing.T) {
	s := beginTenant(t)
	q, empty := s.queue(), s.queue()
	s.Send("", q, amqp.Publishing{Body: []byte("first"), Timestamp: time.Unix(1700000000, 0)}, text("two"))
	s.Take(q)
	s.shows(q, object{
		"message_bytes": 8, "message_bytes_ready": 3, "message_bytes_unacknowledged": 5,
		"head_message_timestamp": 1700000000, "consumer_capacity": 0, "consumer_utilisation": 0,
	})
	s.Subscribe(empty, 10)
	s.shows(empty, object{"message_bytes": 0, "head_message_timestamp": "null", "consumer_capacity": 1, "consumer_utilisation": 1})
}

func TestQuorumQueueShowsItsDeliveryLimit(t *testing.T) {
	s := beginTenant(t)
	usual := s.queueWith(amqp.Table{"x-queue-type": "quorum"})
	three := s.queueWith(amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int32(3)})
	none := s.queueWith(amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int32(-1)})
	s.shows(usual, object{"delivery_limit": 20})
	s.shows(three, object{"delivery_limit": 3})
	s.shows(none, object{"delivery_limit": `"unlimited"`})
}

func TestAPITellsItsVersionAndWhatIsDeprecatedAndInUse(t *testing.T) {
	s := beginTenant(t)
	get := func(into any, path ...string) {
		t.Helper()
		status, answer := s.admin.Do(http.MethodGet, nil, path...)
		equal(t, "the status", status, http.StatusOK)
		harness.Check(t, json.Unmarshal([]byte(answer), into))
	}
	var version string
	var overview struct {
		Version string `json:"rabbitmq_version"`
	}
	get(&version, "version")
	get(&overview, "overview")
	equal(t, "the version", version, overview.Version)
	var auth object
	get(&auth, "auth")
	same(t, "the ways to log in", auth, object{"oauth_enabled": false})

	_, err := s.QueueDeclare(harness.Name(), false, false, false, false, nil)
	harness.Check(t, err)
	type feature struct{ Name string }
	var used []feature
	get(&used, "deprecated-features", "used")
	if !slices.Contains(used, feature{Name: "transient_nonexcl_queues"}) {
		t.Errorf("the features in use are %v", used)
	}
}
