package bench

import (
	"errors"
	"io"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestOperationsRefuseWhatTheyWouldIgnore(t *testing.T) {
	for text, want := range map[string]string{
		"rpc\ndriver = codec":            "needs driver amqp091",
		"rpc\nproducers = 0":             "at least 1",
		"rpc\nconsumers = 2":             "takes no consumers",
		"rpc\nrate = 5":                  "takes no rate",
		"rpc\nconfirm-window = 1":        "takes no confirm-window",
		"declare\nsize = 16":             "takes no size",
		"declare\nkeep = true":           "takes no keep",
		"declare\nmessages = 100001":     "at most 100000",
		"exclusive\nqueue-type = quorum": "takes no queue-type",
	} {
		_, err := parseScenarios("s", "driver = amqp091\n[a]\nkind = "+text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOperationsCheckReplies(t *testing.T) {
	o := &operations{run: newRun(Defaults(), io.Discard)}
	earlier := make([]byte, 40)
	current := make([]byte, 40)
	stamp{sequence: 1}.fill(earlier, o.noise)
	stamp{sequence: 2}.fill(current, o.noise)
	for want, first := range map[error]amqp.Delivery{
		nil:           {Body: earlier, Type: repeatedReply},
		errDuplicated: {Body: earlier},
		errAltered:    {Body: current[:39]},
	} {
		replies := make(chan amqp.Delivery, 2)
		replies <- first
		replies <- amqp.Delivery{Body: current}
		if err := o.awaitReply(replies, current); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
