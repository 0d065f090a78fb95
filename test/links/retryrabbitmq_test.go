//go:build rabbitmq

package links_test

import (
	"net/http"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestRetriesSpendNoDeliveryLimitOfRabbitMQ(t *testing.T) {
	h, _, uri, _ := besideRabbitMQ(t)
	retriesSpendNothing(t, h, uri, uri)
}

func TestShovelPassesWhatIsTooLargeForRabbitMQ(t *testing.T) {
	_, rabbit, uri, queue := besideRabbitMQ(t)
	h := newShovelHost(t, "--max-message-size", "20MiB")
	bodies := numbered(100)
	declareStrict(t, h.Client, "in")
	h.SendText("", "in", bodies[:50]...)
	h.Send("", "in", amqp.Publishing{Body: make([]byte, 17<<20)})
	h.SendText("", "in", bodies[50:]...)
	h.define("s", harness.Object{"dest-uri": uri, "dest-queue": queue})
	h.await("s", harness.Object{"state": "blocked", "error": "message size", "forwarded": 100, "pending": 1})
	// RabbitMQ drops the confirms that it owes as it closes the channel.
	got := rabbit.Drain(queue)
	if distinct := slices.Compact(slices.Sorted(slices.Values(got))); !slices.Equal(distinct, bodies) || len(got) > 150 {
		t.Errorf("got %q", got)
	}
}

func TestShovelTakesNothingUntilRabbitMQLetsItPublish(t *testing.T) {
	h, rabbit, uri, queue := besideRabbitMQ(t)
	admin, user := harness.SharedAdmin(t), harness.Name()
	admin.Put(harness.Object{"password": "p", "tags": ""}, "users", user)
	defer admin.Delete("users", user)
	admin.Permit("/", user, ".*", "", ".*")
	h.fill("in", "a")
	h.define("s", harness.Object{"dest-uri": harness.As(t, uri, user, "p", "/"), "dest-queue": queue})
	h.await("s", harness.Object{"state": "error", "error": "ACCESS_REFUSED"})
	h.WantDrained("in", "a")
	admin.Permit("/", user, ".*", ".*", ".*")
	h.SendText("", "in", "b")
	h.await("s", harness.Object{"forwarded": 1})
	rabbit.WantDrained(queue, "b")
}

func TestShovelIntoTheDelayedExchangeOfRabbitMQ(t *testing.T) {
	h, rabbit, uri, name := besideRabbitMQ(t)
	admin := harness.SharedAdmin(t)
	exchange := harness.Object{"type": "x-delayed-message", "arguments": harness.Object{"x-delayed-type": "fanout"}}
	if code, answer := admin.Do(http.MethodPut, exchange, "exchanges", "/", name); code == http.StatusBadRequest {
		t.Skip("this RabbitMQ lacks the delayed-message plugin:", answer)
	}
	defer admin.Delete("exchanges", "/", name)
	check(t, rabbit.QueueBind(name, "", name, false, nil))
	delayed := []amqp.Publishing{withDelay(100), withDelay(int16(100)), withDelay(int64(100)), withDelay("100"), withDelay(100.5), withDelay(int8(100))}
	h.DurableQueue("in")
	h.Send("", "in", delayed...)
	h.define("s", harness.Object{"dest-uri": uri, "dest-queue": nil, "dest-exchange": name})
	h.await("s", harness.Object{"state": "running", "forwarded": len(delayed), "refused": 0})
	rabbit.AwaitCounts(name, len(delayed), 0)
}

func TestAskingRabbitMQForAnExchangesTypeCreatesNone(t *testing.T) {
	h, rabbit, uri, name := besideRabbitMQ(t)
	check(t, h.ExchangeDeclare(name, "fanout", true, false, false, false, nil))
	h.DurableQueue("in", name)
	h.Send(name, "", withDelay(100))
	h.define("s", harness.Object{"dest-uri": uri, "dest-queue": nil})
	h.await("s", harness.Object{"state": "blocked", "error": "NOT_FOUND"})
	if rabbit.HasExchange(name) {
		t.Error("the exchange was created")
	}
}
