//go:build soak && !race

package process_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The benchmarks here run once, whatever -benchtime says:
//
//	go test -tags soak -run '^$' -bench 'Scaling|TableChanges|ManyQueues' -benchtime 1x ./test/process

// site is a broker that a benchmark fills with definitions.
type site struct {
	*harness.Broker
	b     *testing.B
	admin *harness.Admin
}

func newSite(b *testing.B, flags ...string) *site {
	s := &site{Broker: harness.Start(b, flags...), b: b}
	s.admin = harness.NewAdmin(b, s.HTTPURL)
	return s
}

func (s *site) restart() {
	s.Stop()
	s.Start()
	s.admin = harness.NewAdmin(s.b, s.HTTPURL)
}

// load imports count definitions of a section into a vhost, as one change.
func (s *site) load(vhost, section string, count int, nth func(int) harness.Object) {
	items := make([]harness.Object, count)
	for i := range items {
		items[i] = nth(i)
	}
	if status, answer := s.admin.Do(http.MethodPost, harness.Object{section: items}, "definitions", vhost); status/100 != 2 {
		s.b.Fatalf("importing %s: %d %s", section, status, answer)
	}
}

func (s *site) loadQueues(vhost string, count int) {
	s.load(vhost, "queues", count, func(i int) harness.Object {
		return harness.Object{"name": fmt.Sprint("tenant-", i, ".q"), "durable": true}
	})
}

// loadPolicies makes half of them patterns that are not anchored.
func (s *site) loadPolicies(vhost string, count int) {
	s.load(vhost, "policies", count, func(i int) harness.Object {
		p := lengthPolicy(fmt.Sprintf([]string{`^tenant-%d\.`, `.*-%d\.q$`}[i%2], i), i%10)
		p["name"] = fmt.Sprint("p", i)
		return p
	})
}

func (s *site) loadBindings(vhost, exchange string, count, queues int) {
	s.load(vhost, "bindings", count, func(i int) harness.Object {
		return harness.Object{
			"source": exchange, "destination": fmt.Sprint("tenant-", i%queues, ".q"), "destination_type": "queue",
			"routing_key": fmt.Sprint("tenant.", i, ".*"), "arguments": harness.Object{"tenant": i},
		}
	})
}

func (s *site) get(into any, path ...string) {
	status, answer := s.admin.Do(http.MethodGet, nil, path...)
	if status != http.StatusOK {
		s.b.Fatalf("GET %q: %d %s", path, status, answer)
	}
	harness.Check(s.b, json.Unmarshal([]byte(answer), into))
}

// fetch returns a page from outside /api.
func (s *site) fetch(path string) string {
	response, err := http.Get(s.HTTPURL + path)
	harness.Check(s.b, err)
	defer response.Body.Close()
	var text strings.Builder
	harness.Check(s.b, response.Write(&text))
	return text.String()
}

func (s *site) figure(path, name string) float64 {
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(s.fetch(path))
	if found == nil {
		s.b.Fatalf("%s has no %s", path, name)
	}
	value, err := strconv.ParseFloat(found[1], 64)
	harness.Check(s.b, err)
	return value
}

// fillSegments leaves so many files of 4 KiB, each with a message in it.
func (s *site) fillSegments(count int) {
	// The size stays, or GC would merge the files.
	small := []string{"--segment-size", "4KiB", "--compression", "none"}
	s.Flags = append([]string{"--sync", "never"}, small...)
	s.restart()
	c := harness.Connect(s.b, s.URL)
	c.DurableQueue("deep")
	for range count { // one at a time, since a write is never split between segments
		c.Send("", "deep", harness.Persistent(make([]byte, 3500)))
	}
	s.Flags = small
	files, err := filepath.Glob(filepath.Join(s.DataDir, "messages", "segments", "*"))
	harness.Check(s.b, err)
	if len(files) < count*9/10 {
		s.b.Fatalf("there are %d files, not %d", len(files), count)
	}
}

// costs are the broker's CPU time for one of each.
type costs struct{ message, idleMinute, checkpoint, anchoredPolicy, loosePolicy time.Duration }

func (s *site) measure() (c costs) {
	const messages, batch, idleSeconds, checkpoints = 100_000, 500, 10, 4
	client := harness.Connect(s.b, s.URL)
	client.DurableQueue("probe")
	harness.Check(s.b, client.QueueBind("probe", "probe.*", "amq.topic", false, nil))
	client.SendText("", "probe", "first")
	time.Sleep(1500 * time.Millisecond) // for the run's first checkpoint, which has everything
	c.idleMinute = cpuSpent(s.b, s.Broker, func() { time.Sleep(idleSeconds * time.Second) }) * 60 / idleSeconds

	// A checkpoint comes a second after a change. What an idle broker uses meanwhile is counted too.
	const counter = "siltmq_store_checkpoints_total"
	before := s.figure("/metrics", counter)
	trickle := cpuSpent(s.b, s.Broker, func() {
		for range checkpoints {
			client.SendText("", "probe", "trickle")
			time.Sleep(1200 * time.Millisecond)
		}
	})
	c.checkpoint = trickle / time.Duration(max(s.figure("/metrics", counter)-before, 1))

	deliveries, err := client.Sibling().Consume("probe", "", true, false, false, false, nil)
	harness.Check(s.b, err)
	go func() {
		for range deliveries {
		}
	}()
	c.message = cpuSpent(s.b, s.Broker, func() {
		for range messages / batch {
			for i := 1; i < batch; i++ { // no two keys in a row are the same, so each is routed
				harness.Check(s.b, client.Publish("amq.topic", "probe."+strconv.Itoa(i), false, false, harness.Persistent(make([]byte, 16))))
			}
			client.Send("amq.topic", "probe.0", amqp.Publishing{DeliveryMode: amqp.Persistent})
		}
	}) / messages

	c.anchoredPolicy, c.loosePolicy = s.policyCost("^probe$"), s.policyCost("robe")
	return c
}

// policyCost is the mean of adding and removing a policy. It takes many changes,
// so that a garbage collection counts for its share.
func (s *site) policyCost(pattern string) time.Duration {
	const changes = 200
	return cpuSpent(s.b, s.Broker, func() {
		for range changes / 2 {
			s.admin.Put(lengthPolicy(pattern, 20), "policies", "/", "probe")
			s.admin.Delete("policies", "/", "probe")
		}
	}) / changes
}

// BenchmarkScaling prints what ten times the queues, bindings, policies or segments cost.
func BenchmarkScaling(b *testing.B) {
	kinds := []struct {
		name  string
		count int
		fill  func(s *site, count int)
	}{
		{"queues", 5000, func(s *site, count int) { s.loadQueues("/", count); s.fillQueues(count, 1) }},
		{"bindings", 5000, func(s *site, count int) { s.loadQueues("/", 100); s.loadBindings("/", "amq.topic", count, 100) }},
		{"policies", 200, func(s *site, count int) { s.loadQueues("/", 5000); s.loadPolicies("/", count) }},
		{"segments", 6500, (*site).fillSegments},
	}
	table := "\n| Node has | Message | Idle minute | Checkpoint | Anchored policy | Unanchored policy |\n|---|--:|--:|--:|--:|--:|\n"
	for _, kind := range kinds {
		for _, count := range []int{kind.count, 10 * kind.count} {
			b.Run(fmt.Sprint(kind.name, "=", count), func(b *testing.B) {
				s := newSite(b)
				kind.fill(s, count)
				s.restart()
				c := s.measure()
				ms := func(d time.Duration) float64 { return d.Seconds() * 1e3 }
				b.ReportMetric(float64(c.message), "ns/op")
				table += fmt.Sprintf("| %d %s | %.2f µs | %.0f ms | %.1f ms | %.1f ms | %.1f ms |\n",
					count, kind.name, 1e3*ms(c.message), ms(c.idleMinute), ms(c.checkpoint), ms(c.anchoredPolicy), ms(c.loosePolicy))
			})
		}
	}
	fmt.Println(table)
}

// fillQueues puts messages in each of the first queues that loadQueues made.
func (s *site) fillQueues(count, messages int) {
	c := harness.Connect(s.b, s.URL)
	for i := range count {
		name := fmt.Sprint("tenant-", i, ".q")
		for range messages {
			harness.Check(s.b, c.Publish("", name, false, false, harness.Persistent(make([]byte, 16))))
		}
	}
	c.SendText("", "nowhere", "")
	c.AwaitCounts(fmt.Sprint("tenant-", count-1, ".q"), messages, 0)
}

// BenchmarkTableChanges prints a bystander's worst confirm during large changes and listings.
func BenchmarkTableChanges(b *testing.B) {
	const queues, policies, bindings = 20_000, 2000, 40_000
	s := newSite(b)
	s.admin.Put(nil, "vhosts", "big")
	s.admin.Permit("big", "guest", ".*", ".*", ".*")
	s.admin.Put(harness.Object{"type": "topic", "durable": true}, "exchanges", "big", "wide")
	var listing any
	steps := []struct {
		name string
		do   func()
	}{
		{"Nothing, for a second", func() { time.Sleep(time.Second) }},
		{"Import 20,000 queues", func() { s.loadQueues("big", queues) }},
		{"Import 2,000 policies", func() { s.loadPolicies("big", policies) }},
		{"Add a policy", func() { s.admin.Put(lengthPolicy("^other", 0), "policies", "big", "new") }},
		{"Make it match every queue", func() { s.admin.Put(lengthPolicy(".*", 99), "policies", "big", "new") }},
		{"Change it", func() { s.admin.Put(lengthPolicy("q$", 99), "policies", "big", "new") }},
		{"Remove it", func() { s.admin.Delete("policies", "big", "new") }},
		{"Declare 100 queues", func() {
			for i := range 100 {
				s.admin.Put(harness.Object{"durable": true}, "queues", "big", fmt.Sprint("late-", i))
			}
		}},
		{"Import 40,000 bindings", func() { s.loadBindings("big", "wide", bindings, queues) }},
		{"List the queues", func() { s.get(&listing, "queues") }},
		{"List the bindings", func() { s.get(&listing, "bindings") }},
		{"Export the definitions", func() { s.get(&listing, "definitions") }},
		{"Scrape the totals", func() { s.fetch("/metrics") }},
		{"Scrape each queue", func() { s.fetch("/metrics/per-object") }},
		{"Delete the bindings' exchange", func() { s.admin.Delete("exchanges", "big", "wide") }},
		{"Import 40,000 headers bindings", func() { s.loadBindings("big", "amq.headers", bindings, queues) }},
		{"Delete the vhost", func() { s.admin.Delete("vhosts", "big") }},
	}
	table := "\n| Step | Broker's CPU | Bystander's worst confirm |\n|---|--:|--:|\n"
	var worstOfAll time.Duration
	for _, step := range steps {
		bystander := harness.StartBystander(b, s.URL)
		spent := cpuSpent(b, s.Broker, step.do)
		worst := bystander.Stop()
		worstOfAll = max(worstOfAll, worst)
		table += fmt.Sprintf("| %s | %d ms | %d ms |\n", step.name, spent.Milliseconds(), worst.Milliseconds())
	}
	fmt.Println(table)
	b.ReportMetric(worstOfAll.Seconds()*1e3, "worst-confirm-ms")
}

// BenchmarkManyQueues reports what 50,000 durable queues take to start and to keep.
func BenchmarkManyQueues(b *testing.B) {
	const queues = 50_000
	for _, messages := range []int{0, 60} {
		b.Run(fmt.Sprint("messages=", messages), func(b *testing.B) {
			s := newSite(b)
			liveHeap := func() float64 { return s.figure("/debug/pprof/heap?gc=1&debug=1", "# HeapAlloc =") }
			empty := liveHeap()
			s.loadQueues("/", queues)
			s.fillQueues(queues, messages)
			b.ReportMetric(float64(s.Memory("VmRSS"))/(1<<20), "filled-RSS-MiB")
			s.Stop()
			began := time.Now()
			s.Start()
			b.ReportMetric(time.Since(began).Seconds(), "start-s")
			b.ReportMetric(cpuClock(b, s.Broker).Seconds(), "start-CPU-s")
			b.ReportMetric(float64(s.Memory("VmRSS"))/(1<<20), "restarted-RSS-MiB")
			b.ReportMetric((liveHeap()-empty)/queues, "heap-B/queue")
		})
	}
}
