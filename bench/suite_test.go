package bench

import (
	"encoding/csv"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"github.com/klauspost/compress/s2"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

func TestBrokersTakeTurnsAndOneFailsAlone(t *testing.T) {
	good, dying := startMock(t, faults{}), startMock(t, faults{dieAt: 2500})
	s, out := Scenario{Name: "s", Config: good.config(), Warmup: time.Minute, Repeats: 3}, new(strings.Builder)
	results, err := Measure(t.Context(), []Scenario{s}, []Broker{{Name: "a", URL: s.Config.URL}, {Name: "b", URL: dying.config().URL}}, out)
	if err == nil || !strings.Contains(err.Error(), `"s" on "b"`) {
		t.Fatal(err)
	}
	turns := ""
	for line := range strings.Lines(out.String()) {
		turns += strings.Fields(line)[2]
	}
	a, b := results.Measurements[0], results.Measurements[1]
	if turns != "ababbaa" || a.Error != "" || len(a.Repeats) != 3 || b.Error == "" || len(b.Repeats) != 2 || b.Repeats[1].Error == "" {
		t.Fatalf("turns %s: %+v\n%+v", turns, a, b)
	}
	rates := []float64{a.Repeats[0].Rate, a.Repeats[1].Rate, a.Repeats[2].Rate}
	slices.Sort(rates)
	if whole := b.Repeats[0].Rate; a.Rate != (Spread{rates[1], rates[0], rates[2]}) || b.Rate != (Spread{whole, whole, whole}) {
		t.Errorf("spreads %v and %v", a.Rate, b.Rate)
	}
	if u := a.Repeats[0].Usage; runtime.GOOS == "linux" && (u == nil || u.ResidentBytes == 0) {
		t.Errorf("the local broker's usage is %+v", u)
	}
	good.wantObjects(t, 0)
}

func TestKindsVerifyWhatTheyLeftQueued(t *testing.T) {
	for _, kind := range []string{backlogKind, stragglersKind} {
		b := startMock(t, faults{})
		s := Scenario{Name: kind, Kind: kind, Config: b.config()}
		s.Config.Rate, s.Config.Queues = 50_000, 2
		results, err := Measure(t.Context(), []Scenario{s}, []Broker{{URL: s.Config.URL}}, io.Discard)
		if err != nil || results.Measurements[len(s.phases())-1].Repeats[0].Delivered != 1000 {
			t.Fatalf("%+v, %v", results, err)
		}
		b.step(func() {
			if want := map[string]int{backlogKind: 1000, stragglersKind: 1020}[kind]; b.published != want || b.acks != want {
				t.Errorf("%s: %d published and %d acknowledged", kind, b.published, b.acks)
			}
		})
		b.wantObjects(t, 0)
	}
}

func TestSavedFiles(t *testing.T) {
	b, dir := startMock(t, faults{}), t.TempDir()
	s := Scenario{Name: "=1+1|<b>/../\x1b", Config: b.config(), Repeats: 2}
	results, err := Measure(t.Context(), []Scenario{s}, []Broker{{URL: s.Config.URL}}, io.Discard)
	o := Outputs{JSON: dir + "/r.json", CSV: dir + "/r.csv", Markdown: dir + "/r.md", Histograms: dir}
	if err != nil || o.Check() != nil || o.Save(results) != nil {
		t.Fatal(err, o.Check(), o.Save(results))
	}
	read := func(pattern string) string {
		paths, _ := filepath.Glob(pattern)
		if len(paths) != 1 {
			t.Fatalf("%s matches %v", pattern, paths)
		}
		text, _ := os.ReadFile(paths[0])
		return string(text)
	}
	if saved, err := ReadResults(o.JSON); err != nil || saved.String() != results.String() || strings.Contains(saved.String(), "\x1b") {
		t.Errorf("%v, %v", saved, err)
	}
	if rows, err := csv.NewReader(strings.NewReader(read(o.CSV))).ReadAll(); err != nil || !strings.HasPrefix(rows[1][0], "'=1+1") {
		t.Errorf("%q, %v", rows, err)
	}
	if text := read(o.Markdown); !strings.Contains(text, `| =1+1\|\<b>`) {
		t.Error(text)
	}
	if text := read(dir + "/*_confirm.hgrm"); !strings.Contains(strings.Join(strings.Fields(text), " "), "Total count = 2000]") {
		t.Error(text)
	}
	counts, log := map[string]int64{}, hdr.NewHistogramLogReader(strings.NewReader(read(dir+"/*.hlog")))
	for h, err := log.NextIntervalHistogram(); h != nil && err == nil; h, err = log.NextIntervalHistogram() {
		counts[h.Tag()] += h.TotalCount()
	}
	if counts["confirm"] != 2000 || counts["delivery"] != 2000 {
		t.Errorf("the log holds %v", counts)
	}
}

func TestCompareSaved(t *testing.T) {
	results := func(change func(rate, latency *Measurement)) Results {
		m := []Measurement{{Scenario: "r", Rate: Spread{Median: 1000}}, {Scenario: "l", Metric: latencyMetric, ConfirmP99: Spread{Median: 1000}}}
		change(&m[0], &m[1])
		return Results{Measurements: m}
	}
	for _, c := range []struct {
		want   string
		fails  bool
		change func(rate, latency *Measurement)
	}{
		{"-10.0%", false, func(r, l *Measurement) { r.Rate.Median, l.ConfirmP99.Median = 900, 1100 }},
		{"+100.0%", false, func(r, l *Measurement) { r.Rate.Median, l.ConfirmP99.Median = 2000, 100 }},
		{"NOT RUN", true, func(r, _ *Measurement) { r.Scenario = "new" }},
		{"REGRESSION", true, func(r, _ *Measurement) { r.Rate.Median = 899 }},
		{"REGRESSION", true, func(_, l *Measurement) { l.ConfirmP99.Median = 1101 }},
		{"FAILED: lost", true, func(r, _ *Measurement) { r.Error = "lost" }},
		{"NOT COMPARABLE", true, func(r, _ *Measurement) { r.Durability = "sync never" }},
		{"no baseline", true, func(r, l *Measurement) { r.Scenario, l.Scenario = "x", "y" }},
	} {
		out := new(strings.Builder)
		if err := Compare(results(func(_, _ *Measurement) {}), results(c.change), 10, out); (err != nil) != c.fails || !strings.Contains(out.String(), c.want) {
			t.Errorf("want %q: got %v and\n%s", c.want, err, out)
		}
	}
}

func TestRatios(t *testing.T) {
	measured := func(broker, metric string, rate float64, p99 int64) Measurement {
		m := Measurement{Scenario: metric, Broker: broker, Metric: metric, Repeats: []Repeat{{Rate: rate, ConfirmP99: p99}}}
		m.latencies = [2]*hdr.Histogram{newHistogram(), newHistogram()}
		return m.summarised()
	}
	g := Results{Measurements: []Measurement{
		measured("a", rateMetric, 3000, 1), measured("b", rateMetric, 200, 1),
		measured("a", latencyMetric, 10, 500), measured("b", latencyMetric, 10, 2000),
	}}.ratioGrids()[0]
	if g[1][3] != "15×" || g[2][3] != "0.25×" {
		t.Error(g.text())
	}
}

func TestSweepShowsEachRateOnlyInItsOwnRows(t *testing.T) {
	cell := func(scenario, broker string, rate float64) Measurement {
		return Measurement{Scenario: scenario, Broker: broker, Rate: Spread{rate, rate, rate}, Repeats: []Repeat{{Rate: rate}}, Storage: new(Storage)}
	}
	out := new(strings.Builder)
	err := writeMarkdown(out, Results{Measurements: []Measurement{
		cell("fill", "none", 317), cell("drain", "none", 672), cell("fill", "s2", 347), cell("drain", "s2", 506),
	}})
	if text := out.String(); err != nil || strings.Contains(text, "Ratio") || !strings.Contains(text, "| 317 |") {
		t.Errorf("got %v and\n%s", err, text)
	}
	for line := range strings.Lines(out.String()) {
		if strings.HasPrefix(line, "| fill ") && strings.Contains(line, "672") {
			t.Errorf("the drain's rate is in %s", line)
		}
	}
}

func TestDurability(t *testing.T) {
	for _, c := range []struct {
		server          wire.Table
		queueType, want string
		found           bool
	}{
		{wire.Table{"sync": "never"}, classicQueue, "sync never", true},
		{wire.Table{"product": "RabbitMQ"}, classicQueue, "sync never", false},
		{wire.Table{"product": "RabbitMQ"}, quorumQueue, "sync always", false},
		{wire.Table{"product": "RabbitMQ"}, classicQueue, "unknown", true},
		{wire.Table{"product": "other", "sync": "\x1b"}, quorumQueue, "unknown", false},
	} {
		r := run{cfg: Config{QueueType: c.queueType}, topology: topology{found: c.found}}
		if r.identify(c.server); r.durability != c.want {
			t.Errorf("%+v: got %q", c, r.durability)
		}
	}
}

func TestJSONBodiesCompress(t *testing.T) {
	body := make([]byte, 1<<20)
	stamp{producer: 1}.fill(body, jsonNoise())
	if n := len(s2.Encode(nil, body)); n > len(body)/2 || n < len(body)/10 {
		t.Errorf("%d bytes shrank to %d", len(body), n)
	}
}

// loopback hands what a producer publishes straight to a consumer.
type loopback struct {
	to       *consumer
	delivery client.Delivery
}

func (l *loopback) Publish(_, _ []byte, _ bool, _, body []byte) error {
	l.delivery.Body = body
	l.to.deliver(&l.delivery)
	return nil
}
func (*loopback) Ack(uint64, bool) {}
func (*loopback) Flush() error     { return nil }

func TestTheGeneratorAllocatesNothingPerMessage(t *testing.T) {
	r := newRun(Defaults(), io.Discard)
	r.keys = [][]byte{nil}
	p, c := newProducer(r, 0), newConsumer(r, 0)
	l := &loopback{c, client.Delivery{ConsumerTag: []byte("0")}}
	p.batch, c.acks = l, l
	body, next := make([]byte, 1024), uint64(0)
	allocations := testing.AllocsPerRun(20, func() {
		_ = p.send(next, next+100, r.now(), body)
		next += 100
		p.confirm(next, true, true)
		p.endOfRead()
		c.endOfRead()
	})
	if got := r.tally.snapshot(); allocations > 0 || got.delivered != int64(next) || got.settled != int64(next) {
		t.Errorf("%v allocations a batch, with %+v", allocations, got)
	}
}

func TestDepthIsPartOfTheWorkload(t *testing.T) {
	if a, b := (Scenario{Config: Config{Messages: 10}}), (Scenario{Config: Config{Messages: 20}}); a.String() == b.String() {
		t.Errorf("both are %q", a)
	}
}

func TestAnEncryptedLoginStaysEncrypted(t *testing.T) {
	for web, allowed := range map[string]bool{"http://127.0.0.1": false, "https://127.0.0.1": true, "http://own:login@127.0.0.1": true} {
		if _, err := (Broker{URL: "amqps://u:secret@127.0.0.1", HTTPURL: web}).api(); (err == nil) != allowed {
			t.Errorf("%s: %v", web, err)
		}
	}
}
