//go:build soak && !race

package process_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The benchmarks here run once, whatever -benchtime says:
//
//	go test -tags soak -run '^$' -bench Backlogs -benchtime 1x ./test/process

func mebibytes[N int64 | uint64](bytes N) float64 { return float64(bytes) / (1 << 20) }

// settleDown lets the checkpoints that a load has caused pass.
func settleDown() { time.Sleep(3 * time.Second) }

func timedRestart(b *testing.B, broker *harness.Broker, name string) {
	began := time.Now()
	broker.Start()
	b.ReportMetric(time.Since(began).Seconds(), name+"-s")
}

// BenchmarkBacklogsMemory fills many lanes through a fanout, which is the quickest way.
func BenchmarkBacklogsMemory(b *testing.B) {
	for _, shape := range []struct{ queues, depth, priorities int }{{50_000, 60, 0}, {25, 40_000, 255}} {
		b.Run(fmt.Sprintf("%dx%d", shape.queues, shape.depth), func(b *testing.B) {
			broker := harness.Start(b)
			arguments := harness.Object{}
			if shape.priorities > 0 {
				arguments["x-max-priority"] = shape.priorities
			}
			boundQueues(b, broker, shape.queues, arguments)
			sendNumbered(harness.Connect(b, broker.URL), shape.depth, func(n int, m *amqp.Publishing) { m.Priority = uint8(n) })
			b.ReportMetric(mebibytes(broker.Memory("VmHWM")), "filling-peak-MiB")
			time.Sleep(15 * time.Second) // until the broker trims its memory
			b.ReportMetric(mebibytes(broker.Memory("VmRSS")), "filled-MiB")
			broker.Kill()
			timedRestart(b, broker, "start-after-kill")
			settleDown()
			broker.Stop()
			timedRestart(b, broker, "start")
			settleDown()
			b.ReportMetric(mebibytes(broker.Memory("VmHWM")), "restarted-peak-MiB")
			harness.Connect(b, broker.URL).AwaitCounts(fmt.Sprint("q", shape.queues-1), shape.depth, 0)
		})
	}
}

// BenchmarkBacklogsTrickle sends 20 messages in 20 s beside 5,000 idle backlogs.
func BenchmarkBacklogsTrickle(b *testing.B) {
	broker := harness.Start(b)
	boundQueues(b, broker, 5000, nil)
	c := harness.Connect(b, broker.URL)
	c.DurableQueue("trickle")
	sendNumbered(c, 150, nil)
	settleDown()
	before := ioOf(b, broker)
	for range 20 {
		c.SendText("", "trickle", "small")
		time.Sleep(time.Second)
	}
	after := ioOf(b, broker)
	b.ReportMetric(mebibytes(after.WChar-before.WChar), "written-MiB")
	b.ReportMetric(mebibytes(after.WriteBytes-before.WriteBytes), "dirtied-MiB")
}

// BenchmarkBacklogsBystander reports another queue's worst confirm during two large jobs.
func BenchmarkBacklogsBystander(b *testing.B) {
	watch := func(b *testing.B, broker *harness.Broker, job func()) {
		bystander := harness.StartBystander(b, broker.URL)
		began := time.Now()
		job()
		b.ReportMetric(time.Since(began).Seconds(), "job-s")
		settleDown()
		b.ReportMetric(bystander.Stop().Seconds()*1e3, "worst-confirm-ms")
	}
	b.Run("7000-queues-grow", func(b *testing.B) {
		broker := harness.Start(b)
		boundQueues(b, broker, 7000, nil)
		watch(b, broker, func() { sendNumbered(harness.Connect(b, broker.URL), 400, nil) })
	})
	for _, depth := range []int{200_000, 2_000_000} {
		b.Run(fmt.Sprint("quorum-rebuild-", depth), func(b *testing.B) {
			broker := harness.Start(b)
			boundQueues(b, broker, 1, harness.Object{"x-queue-type": "quorum"})
			sendNumbered(harness.Connect(b, broker.URL), depth, nil)
			broker.Stop()
			harness.Check(b, os.RemoveAll(filepath.Join(broker.DataDir, "messages", "index")))
			broker.Start()
			watch(b, broker, func() {
				deliveries := harness.Connect(b, broker.URL).Subscribe("q0", 4000)
				for n := 1; n <= depth; n++ {
					if d := harness.Receive(b, deliveries); n%1000 == 0 {
						harness.Check(b, d.Ack(true))
					}
				}
			})
		})
	}
}

// BenchmarkBacklogsExpiry reports the CPU that 40,000 messages take to expire over four seconds.
func BenchmarkBacklogsExpiry(b *testing.B) {
	const count, soonest, spread = 40_000, 4000, 4000
	for _, order := range []string{"ordered", "shuffled"} {
		b.Run(order, func(b *testing.B) {
			broker := harness.Start(b)
			boundQueues(b, broker, 1, nil)
			c, places := harness.Connect(b, broker.URL), rand.New(rand.NewPCG(1, 1)).Perm(count)
			sendNumbered(c, count, func(n int, m *amqp.Publishing) {
				if order == "shuffled" {
					n = places[n]
				}
				m.Expiration = strconv.Itoa(soonest + n*spread/count)
			})
			settleDown()
			spent := cpuSpent(b, broker, func() {
				time.Sleep((soonest + spread - 2500) * time.Millisecond)
				c.AwaitCounts("q0", 0, 0)
			})
			b.ReportMetric(spent.Seconds()*1e3, "CPU-ms")
		})
	}
}
