package process_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// cpuSpent returns the CPU time that the broker uses while work runs, to the nanosecond.
func cpuSpent(t testing.TB, b *harness.Broker, work func()) time.Duration {
	before := cpuClock(t, b)
	work()
	return cpuClock(t, b) - before
}

func cpuClock(t testing.TB, b *harness.Broker) time.Duration {
	const processClock = 2 // as clock_getcpuclockid makes it
	var now unix.Timespec
	harness.Check(t, unix.ClockGettime(int32(^b.PID()<<3|processClock), &now))
	return time.Duration(now.Nano())
}

func lengthPolicy(pattern string, priority int) harness.Object {
	return harness.Object{"pattern": pattern, "priority": priority, "apply-to": "queues", "definition": harness.Object{"max-length": 1000}}
}

// One pattern that runs into the time limit stands in for thousands of ordinary ones.
func TestAPolicyIsMatchedOnceAndHoldsUpNoPublisher(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c, admin := harness.Connect(t, b.URL), harness.NewAdmin(t, b.HTTPURL)
	for i := range 4 {
		c.DurableQueue(fmt.Sprint(strings.Repeat("a", 200), i))
	}
	_, err := c.QueueDeclare("bystander", false, false, false, false, nil)
	check(t, err)

	confirms := 0
	slow := cpuSpent(t, b, func() {
		answered := make(chan error, 1)
		go func() {
			body := strings.NewReader(`{"pattern": "^(?!(a|aa)+\\1b)a", "definition": {"max-length": 1}}`)
			request, _ := http.NewRequest(http.MethodPut, b.HTTPURL+"/api/policies/%2F/slow", body)
			request.Header.Set("Content-Type", "application/json")
			response, err := http.DefaultClient.Do(request)
			if err == nil {
				err = response.Body.Close()
			}
			answered <- err
		}()
		// The definitions show the policy before the queues are matched against it.
		harness.Eventually(t, func() error {
			if status, _ := admin.Do(http.MethodGet, nil, "policies", "/", "slow"); status != http.StatusOK {
				return fmt.Errorf("status %d", status)
			}
			return nil
		})
		for ; len(answered) == 0 && confirms < 5; confirms++ {
			c.Send("", "bystander", amqp.Publishing{})
		}
		check(t, harness.Receive(t, answered))
	})
	if confirms < 5 {
		t.Errorf("only %d messages were confirmed while the policy was being matched", confirms)
	}
	others := cpuSpent(t, b, func() {
		admin.Put(lengthPolicy("^b", -1), "policies", "/", "other")
		admin.Put(lengthPolicy("^a", -1), "policies", "/", "other")
		admin.Put(lengthPolicy("a", -1), "policies", "/", "other")
	})
	if others > slow {
		t.Errorf("changes of another policy took %v of CPU, so the one that took %v was matched again", others, slow)
	}
}
