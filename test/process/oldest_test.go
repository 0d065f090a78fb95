package process_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The transient messages leave pages of holes in the index, ahead of the oldest that survives.
func TestOldestMessageKeepsItsAgeOverARestart(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	c.Send("", "q", make([]amqp.Publishing, 1000)...)
	before := time.Now()
	c.Send("", "q", amqp.Publishing{DeliveryMode: amqp.Persistent, Timestamp: time.Unix(17, 0)})
	after := time.Now()
	for range 2 {
		c.Send("", "q", make([]amqp.Publishing, 500)...)
		c.SendText("", "q", "later")
	}
	b.Stop()
	b.Start()

	var q struct {
		Age       float64 `json:"oldest_message_age"`
		Timestamp int64   `json:"head_message_timestamp"`
	}
	var least, most float64
	harness.Eventually(t, func() error {
		least = time.Since(after).Seconds() - 0.002 // arrivals and ages are in whole milliseconds
		_, answer := harness.NewAdmin(t, b.HTTPURL).Do(http.MethodGet, nil, "queues", "/", "q")
		most = time.Since(before).Seconds() + 0.002
		harness.Check(t, json.Unmarshal([]byte(answer), &q))
		if q.Age == 0 {
			return errors.New("the age is not known")
		}
		return nil
	})
	if q.Timestamp != 17 || q.Age < least || q.Age > most {
		t.Errorf("got %+v, want the message with timestamp 17, and an age from %.3f to %.3f", q, least, most)
	}
}
