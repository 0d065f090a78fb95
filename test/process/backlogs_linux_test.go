package process_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// ioOf returns what a broker has read and written.
func ioOf(t testing.TB, b *harness.Broker) procfs.ProcIO {
	process, err := procfs.NewProc(b.PID())
	harness.Check(t, err)
	counts, err := process.IO()
	if err != nil {
		t.Skipf("this kernel does not count a process's I/O: %v", err)
	}
	return counts
}

func storeCount(t *testing.T, b *harness.Broker, name string) int {
	found := regexp.MustCompile(`(?m)^siltmq_store_` + name + `_total (\S+)$`).FindStringSubmatch(httpGet(t, nil, b.HTTPURL+"/metrics", 200))
	if found == nil {
		t.Fatalf("there is no count of %s", name)
	}
	count, err := strconv.ParseFloat(found[1], 64)
	check(t, err)
	return int(count)
}

// boundQueues declares the queues q0, q1 and so on behind amq.fanout, in one change.
func boundQueues(t testing.TB, b *harness.Broker, count int, arguments harness.Object) {
	var queues, bindings []harness.Object
	for i := range count {
		name := fmt.Sprint("q", i)
		queues = append(queues, harness.Object{"name": name, "durable": true, "arguments": arguments})
		bindings = append(bindings, harness.Object{"source": "amq.fanout", "destination": name, "destination_type": "queue", "routing_key": ""})
	}
	status, answer := harness.NewAdmin(t, b.HTTPURL).Do("POST", harness.Object{"queues": queues, "bindings": bindings}, "definitions", "/")
	if status/100 != 2 {
		t.Fatalf("importing: %d %s", status, answer)
	}
}

// sendNumbered publishes count small messages to amq.fanout. adjust, if set, changes each.
func sendNumbered(c *harness.Client, count int, adjust func(n int, m *amqp.Publishing)) {
	var batch []amqp.Publishing
	for n := range count {
		m := harness.Persistent(harness.Body(uint64(n), 32))
		if adjust != nil {
			adjust(n, &m)
		}
		batch = append(batch, m)
		if len(batch) == 2000 || n == count-1 {
			c.Send("amq.fanout", "", batch...)
			batch = batch[:0]
		}
	}
}

// checkpointSize reads the size field of a stopped broker's checkpoint. The file is
// no measure: it keeps the room of larger ones that were written on the way.
func checkpointSize(t *testing.T, b *harness.Broker) uint64 {
	file, err := os.ReadFile(filepath.Join(b.DataDir, "messages", "checkpoint.0"))
	check(t, err)
	return binary.LittleEndian.Uint64(file[12:])
}

func TestIdleBacklogsCostACheckpointNothing(t *testing.T) {
	t.Parallel()
	for name, shape := range map[string]struct{ queues, priorities int }{"queues": {255, 1}, "priorities": {1, 255}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const depth = 150
			b := harness.Start(t, "--spare-segments", "0")
			boundQueues(t, b, shape.queues, harness.Object{"x-max-priority": shape.priorities})
			sendNumbered(harness.Connect(t, b.URL), depth*shape.priorities, func(n int, m *amqp.Publishing) { m.Priority = uint8(shape.priorities - n/depth) })
			b.Stop()
			if size := checkpointSize(t, b); size > 256<<10 { // it may carry 8,192 entries of 24 bytes
				t.Errorf("start-up has to load the backlogs: the checkpoint takes %d bytes", size)
			}

			b.Start()
			c := harness.Connect(t, b.URL)
			c.DurableQueue("trickle")
			checkpoints, before := storeCount(t, b, "checkpoints"), ioOf(t, b).WChar
			c.SendText("", "trickle", "one")
			scraped := uint64(0)
			harness.Eventually(t, func() error {
				time.Sleep(200 * time.Millisecond)
				written := ioOf(t, b).WChar
				now := storeCount(t, b, "checkpoints")
				scraped += ioOf(t, b).WChar - written
				if now == checkpoints {
					return fmt.Errorf("there are still %d checkpoints", now)
				}
				return nil
			})
			if written := ioOf(t, b).WChar - before - scraped; written > 64<<10 {
				t.Errorf("one small message had %d bytes written", written)
			}
			b.Kill()
			inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
			b.Start()
			consume(t, b.URL, "q0", depth*shape.priorities, 32)
			harness.Connect(t, b.URL).WantDrained("trickle", "one*")
		})
	}
}

func TestQueuesThatGrowTogetherShareTheirFilesAndTheirRebuild(t *testing.T) {
	t.Parallel()
	const queues, depth = 300, 200
	b := harness.Start(t)
	boundQueues(t, b, queues, nil)
	sendNumbered(harness.Connect(t, b.URL), depth, nil)
	b.Stop()
	index := filepath.Join(b.DataDir, "messages", "index")
	files, err := os.ReadDir(index)
	if err != nil || len(files) > queues/4 {
		t.Errorf("there are %d index files, each with a sync of its own; %v", len(files), err)
	}
	check(t, os.RemoveAll(index))
	b.Start()
	for i := 0; i < queues; i += 3 {
		consume(t, b.URL, fmt.Sprint("q", i), depth, 32)
	}
	if rebuilds := storeCount(t, b, "rebuilt_indexes"); rebuilds > len(files) {
		t.Errorf("the log was searched %d times for %d files", rebuilds, len(files))
	}
}

func TestAQueueThatShrinksGivesBackItsIndexBlocks(t *testing.T) {
	t.Parallel()
	const depth, left, prefetch = 43_000, 300, 100
	b := harness.Start(t)
	boundQueues(t, b, 1, nil)
	sendNumbered(harness.Connect(t, b.URL), depth, nil)
	b.Stop()
	b.Start()
	c := harness.Connect(t, b.URL)
	deliveries := c.Subscribe("q0", prefetch)
	for n := 1; n <= depth-left; n++ {
		if d := harness.Receive(t, deliveries); n%prefetch == 0 {
			check(t, d.Ack(true))
		}
	}
	c.AwaitCounts("q0", left-prefetch, 1) // the last acknowledgement must arrive before the kill
	harness.Eventually(t, func() error {
		if used := allocated(t, filepath.Join(b.DataDir, "messages", "index")); used > 80<<10 {
			return fmt.Errorf("the index of %d messages takes %d bytes", left, used)
		}
		return nil
	})
	b.Kill()
	inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
	b.Start()
	harness.Connect(t, b.URL).AwaitCounts("q0", left, 0)
}

func TestAQuorumQueuesIndexIsRebuiltInOnePassForEachFile(t *testing.T) {
	t.Parallel()
	const depth = 20_000
	b := harness.Start(t)
	boundQueues(t, b, 1, harness.Object{"x-queue-type": "quorum"})
	sendNumbered(harness.Connect(t, b.URL), depth, nil)
	b.Stop()
	check(t, os.RemoveAll(filepath.Join(b.DataDir, "messages", "index")))
	b.Start()
	consume(t, b.URL, "q0", depth, 32)
	if rebuilds := storeCount(t, b, "rebuilt_indexes"); rebuilds != 1 {
		t.Errorf("the log was searched %d times for one file", rebuilds)
	}
}

func TestALostIndexAndADamagedSegmentCostOnlyTheDamagedMessages(t *testing.T) {
	t.Parallel()
	const count, size, hit = 3000, 500, 4096
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "q")
	fill(c, count, size)
	b.Stop()
	v := victim{t, b.DataDir}
	check(t, os.RemoveAll(v.path("index")))
	v.zero(v.segment(1), 20*hit, hit)

	b.Start()
	deliveries := harness.Connect(t, b.URL).Subscribe("q", 0)
	delivered := 0
	for last := -1; last < count-1; delivered++ {
		n, intact := harness.Number(harness.Receive(t, deliveries).Body)
		if !intact || int(n) <= last {
			t.Fatalf("message %d came after %d; intact: %t", n, last, intact)
		}
		last = int(n)
	}
	if lost := storeCount(t, b, "lost_messages"); lost != count-delivered || lost == 0 || lost > hit/size+2 {
		t.Errorf("%d of %d were delivered, and %d counted as lost", delivered, count, lost)
	}
}

func TestShuffledExpiryDoesNotReadABlockForEachMessage(t *testing.T) {
	t.Parallel()
	const count, soonest, spread = 8000, 2000, 1000
	b := harness.Start(t)
	boundQueues(t, b, 1, nil)
	rng := rand.New(rand.NewPCG(1, 1))
	sendNumbered(harness.Connect(t, b.URL), count, func(_ int, m *amqp.Publishing) { m.Expiration = strconv.Itoa(soonest + rng.IntN(spread)) })
	b.Stop()
	b.Start()
	harness.Connect(t, b.URL).AwaitCounts("q0", 0, 0)
	if read := ioOf(t, b).RChar; read > 512*count {
		t.Errorf("expiring %d messages took %d bytes of reading", count, read)
	}
}
