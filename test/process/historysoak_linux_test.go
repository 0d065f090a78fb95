//go:build soak

package process_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// BenchmarkHistory keeps 10,000 queues busy until their history has filled its
// budget, and then asks the broker's own profiles what sampling and history cost.
// Run it with SILTMQ_TEST_BINARY too, to compare resident memory with another build's.
func BenchmarkHistory(b *testing.B) {
	const queues, filling, profiled = 10_000, 8 * time.Minute, 90 * time.Second
	for b.Loop() {
		broker := harness.Start(b)
		stop := keepBusy(b, broker, queues)
		time.Sleep(filling - profiled)
		whole := cpuSpent(b, broker, func() { time.Sleep(profiled) })
		b.ReportMetric(100*whole.Seconds()/profiled.Seconds(), "%core-of-the-broker")
		cpu := profiledCost(b, broker, fmt.Sprint("profile?seconds=", profiled.Seconds()), "ms")
		b.ReportMetric(100*cpu/float64(profiled.Milliseconds()), "%core")
		b.ReportMetric(float64(broker.Memory("VmHWM"))/(1<<20), "MiB-peak-resident")
		b.ReportMetric(profiledCost(b, broker, "heap?gc=1", "kB")/1024, "MiB-live")
		stop()
	}
}

// lastingChannel outlives the three minutes that harness.Connect allows.
func lastingChannel(b *testing.B, broker *harness.Broker) *amqp.Channel {
	conn, err := amqp.Dial(broker.URL)
	harness.Check(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	harness.Check(b, err)
	return ch
}

// keepBusy publishes to every queue and acknowledges from it, every 4 s.
func keepBusy(b *testing.B, broker *harness.Broker, queues int) (stop func()) {
	consumer, publisher := lastingChannel(b, broker), lastingChannel(b, broker)
	harness.Check(b, consumer.Qos(2, 0, false))
	var lastTag atomic.Uint64
	for i := range queues {
		name := fmt.Sprint("queue-", i)
		_, err := consumer.QueueDeclare(name, true, false, false, true, nil)
		harness.Check(b, err)
		deliveries, err := consumer.Consume(name, "", false, false, false, false, nil)
		harness.Check(b, err)
		go func() {
			for d := range deliveries {
				for last := lastTag.Load(); last < d.DeliveryTag && !lastTag.CompareAndSwap(last, d.DeliveryTag); {
					last = lastTag.Load()
				}
			}
		}()
	}
	stopping, stopped := make(chan struct{}), make(chan error)
	go func() {
		var err error
		var acked uint64
		for tick := time.Tick(4 * time.Second); err == nil; {
			for i := 0; i < queues && err == nil; i++ {
				for range 1 + rand.IntN(3) {
					err = publisher.Publish("", fmt.Sprint("queue-", i), false, false, amqp.Publishing{Body: []byte("body")})
				}
			}
			select {
			case <-tick:
			case <-stopping:
				stopped <- err
				return
			}
			if tag := lastTag.Load(); tag > acked && err == nil {
				err = consumer.Ack(tag, true)
				acked = tag
			}
		}
		stopped <- err
	}()
	return func() {
		close(stopping)
		harness.Check(b, <-stopped)
	}
}

// profiledCost returns the part of a profile that is under the sampler or the files of its history.
func profiledCost(b *testing.B, broker *harness.Broker, profile, unit string) float64 {
	url := harness.As(b, broker.HTTPURL, "guest", "guest", "") + "debug/pprof/" + profile
	pprof := exec.Command("go", "tool", "pprof", "-top", "-nodefraction=0", "-unit="+unit, `-focus=metrics\.\(\*Sampler\)|timeseries\.`, url)
	pprof.Env = append(pprof.Environ(), "PPROF_TMPDIR="+b.TempDir())
	output, err := pprof.CombinedOutput()
	found := regexp.MustCompile(`accounting for ([\d.]+)`).FindSubmatch(output)
	if err != nil || found == nil {
		b.Fatalf("pprof: %v\n%s", err, output)
	}
	cost, err := strconv.ParseFloat(string(found[1]), 64)
	harness.Check(b, err)
	return cost
}
