package metrics

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// recording drives a recorder with made-up readings, in the vhost "/".
type recording struct {
	*recorder
	end int64
}

func newRecording(o HistoryOptions) *recording {
	s := openStores(o)
	s.await(nil)
	return &recording{recorder: newRecorder(s, nil), end: 20_000 * 24 * 3600 * 1000}
}

func (r *recording) sample(upset bool, read func()) { r.sampleAfter(samplePeriod, upset, read) }

func (r *recording) sampleAfter(d time.Duration, upset bool, read func()) {
	first := r.round == 0
	r.begin(stretch{start: r.end, end: r.end + d.Milliseconds(), afterGap: first}, upset || first)
	r.end += d.Milliseconds()
	read()
	r.finish(&counts{vhosts: map[string]Counters{"/": {}}})
}

// window asks for all samples of the last age seconds.
func (r *recording) window(age int64) Window {
	span := Span{Age: age, Step: 5}
	return Window{stores: r.stores, query: Query{Now: r.end + settled.Milliseconds(), Lengths: span, MessageRates: span}}
}

// values returns them oldest first.
func values(s Series) (all []int64) {
	for _, sample := range slices.Backward(s) {
		all = append(all, sample.Value)
	}
	return all
}

func wantValues(t *testing.T, what string, s Series, want ...int64) {
	t.Helper()
	if got := values(s); !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w Window) published(def *meta.Queue) Series {
	w.start.queues = new(history[uint64, queueCounts]).snapshot()
	r := w.QueueWithHistory(def, &queue.Status{})
	return r.History(Published)
}

func TestCountsOfAnotherSourceAreANewBaseline(t *testing.T) {
	r := newRecording(HistoryOptions{})
	def := &meta.Queue{ID: 1, VHost: "/", Name: "q"}
	a, b := source{node: 1, term: 1}, source{node: 2, term: 2}
	for _, report := range []struct {
		from      source
		published int64
	}{
		{a, 1_000_000}, {a, 1_000_010}, // this node starts beside a queue that has long been busy
		{b, 3}, {b, 13}, // a new leader
		{noSource, 13}, // which is lost
		{a, 5000}, {a, 5010},
		{a, 2}, {a, 12}, // its node restarts between two samples
	} {
		r.sample(false, func() {
			r.queue(def, &queue.Status{Published: report.published, Ready: 4}, report.from)
			r.queue(def, &queue.Status{Published: report.published, Ready: 4}, report.from) // the sweep reads some twice
		})
	}
	w := r.window(60)
	wantValues(t, "published", w.published(def), 0, 10, 10, 20, 20, 30, 30, 40)
	wantValues(t, "depth", w.QueueLengths(Depth{Ready: 9}, def).Total, 4, 4, 4, 4, 4, 4, 4, 4, 9)
}

func TestNewQueueCountsFromZeroUnlessNodesHaveJustMet(t *testing.T) {
	r := newRecording(HistoryOptions{})
	for i, want := range []int64{0, 0, 70, 0, 0, 70} {
		def := &meta.Queue{ID: uint64(i + 1), VHost: "/"}
		r.sample(i == 3, func() { r.queue(def, &queue.Status{Published: 70}, source{node: 2}) })
		if got := r.window(5).published(def)[0].Value; got != want {
			t.Errorf("in sample %d: got %d, want %d", i, got, want)
		}
	}
}

func TestShortLivedQueuesLeaveOnlyTheirShareOfTheTotal(t *testing.T) {
	r := newRecording(HistoryOptions{})
	incarnation := func(id uint64) *meta.Queue { return &meta.Queue{ID: id, VHost: "/", Name: "q"} }
	for id := range uint64(4) {
		r.sample(false, func() {
			r.forgetQueue(incarnation(id))
			r.queue(incarnation(id+1), &queue.Status{Ready: int64(id + 1)}, localSource)
		})
	}
	w := r.window(60)
	wantValues(t, "the vhost", w.VHostLengths(Depth{}, "/").Ready, 1, 2, 3, 4, 0)
	wantValues(t, "the last queue", w.QueueLengths(Depth{}, incarnation(4)).Ready, 0, 0, 0, 4, 0)
	wantValues(t, "the one before", w.QueueLengths(Depth{}, incarnation(3)).Ready, 0, 0, 0, 0, 0)
	if len(r.queues) != 1 {
		t.Errorf("%d queues are remembered", len(r.queues))
	}
}

func onDisk(d *fakedisk.Disk) HistoryOptions {
	return HistoryOptions{FS: d, Dir: "/history", Logger: slog.New(slog.DiscardHandler), TakeRoom: func(int64) (func(), bool) { return func() {}, true }}
}

func TestRestartKeepsCountingAndForgetsWhatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := onDisk(fakedisk.New(1))
		durable, emptied, gone := &meta.Queue{ID: 1, VHost: "/"}, &meta.Queue{ID: 2, VHost: "/"}, &meta.Queue{ID: 3, VHost: "/"}
		r := newRecording(options)
		r.sample(false, func() {
			for _, def := range []*meta.Queue{durable, emptied, gone} {
				r.queue(def, &queue.Status{Ready: 100, Published: 100}, localSource)
			}
		})
		r.stores.close()

		end := r.end
		r = newRecording(options)
		defer r.stores.close()
		r.end = end + 10_000
		r.sample(false, func() {
			r.queue(durable, &queue.Status{Ready: 101, Published: 1}, localSource)
			r.queue(emptied, &queue.Status{}, localSource)
		})
		w := r.window(60)
		if got, want := w.published(durable), (Series{{Value: 101, UnixMilli: r.end}, {Value: 100, UnixMilli: end}}); !slices.Equal(got, want) {
			t.Errorf("published: got %v, want %v", got, want)
		}
		wantValues(t, "emptied", w.QueueLengths(Depth{}, emptied).Ready, 100, 0, 0)
		wantValues(t, "gone", w.QueueLengths(Depth{}, gone).Ready, 0, 0, 0)
		wantValues(t, "the vhost", w.VHostLengths(Depth{}, "/").Ready, 300, 101, 0)
	})
}

func TestAVHostWithOnlyUncountedQueuesHasAGapAndNoZero(t *testing.T) {
	r := newRecording(HistoryOptions{})
	def := &meta.Queue{ID: 1, VHost: "/"}
	for range 3 {
		r.sample(false, func() { r.queue(def, &queue.Status{Unknown: true}, noSource) })
	}
	wantValues(t, "in the outage", r.window(60).VHostLengths(Depth{Partial: true}, "/").Ready)
	r.sample(true, func() { r.queue(def, &queue.Status{Ready: 90}, source{node: 2}) })
	wantValues(t, "after it", r.window(60).VHostLengths(Depth{Ready: 90}, "/").Ready, 90, 90)
}

func TestRestartInAnOutageDoesNotEmptyTheVHostsTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := onDisk(fakedisk.New(1))
		def := &meta.Queue{ID: 1, VHost: "/"}
		r := newRecording(options)
		r.sample(false, func() { r.queue(def, &queue.Status{Ready: 100}, source{node: 2}) })
		r.stores.close()

		end := r.end
		r = newRecording(options)
		defer r.stores.close()
		r.end = end
		for range 3 {
			r.sample(false, func() { r.queue(def, &queue.Status{Unknown: true}, noSource) })
		}
		r.sample(true, func() { r.queue(def, &queue.Status{Ready: 90}, source{node: 2}) })
		wantValues(t, "the vhost", r.window(60).VHostLengths(Depth{Ready: 90}, "/").Ready, 100, 100, 100, 90, 90)
	})
}

func TestSamplerStartsAnswersAndStopsOnAHungDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := make(chan struct{})
		defer close(hung)
		d := fakedisk.New(1)
		d.SetHook(func(fakedisk.Op) error {
			<-hung
			return nil
		})
		options := onDisk(d)
		options.Node = func() NodeGauges {
			<-hung
			return NodeGauges{}
		}
		b := newBroker(t, 1)
		lengths := func(s *Sampler) Series {
			w := s.WindowWith(Query{Now: time.Now().UnixMilli(), Lengths: Span{Age: 10, Step: 5}})
			return w.QueueLengths(Depth{Ready: 7}, b.Queue("/", "q0").Definition()).Ready
		}
		began := time.Now()
		s := StartSampler(b, options)
		wantValues(t, "at once", lengths(s), 7)
		time.Sleep(time.Minute)
		wantValues(t, "a minute later", lengths(s), 0, 0, 0, 7)
		s.Close()
		if waited := time.Since(began) - time.Minute; waited > gaugePatience+closePatience+gaugePatience {
			t.Errorf("it waited %v", waited)
		}
	})
}

func TestQueryIsCoarsenedToItsBound(t *testing.T) {
	for _, span := range []Span{{Age: 86400, Step: 1}, {Age: 1 << 62, Step: 7}, {Age: 1 << 62, Step: 1 << 62}, {Age: 59, Step: 60}, {Age: 600, Step: 5}} {
		for _, bound := range []int64{50, 1000, 1e6} {
			q := Query{Now: 1_800_000_123_456, Lengths: span, MessageRates: span}.Within(bound)
			times := q.times(q.Lengths)
			what := fmt.Sprintf("%+v within %d", span, bound)
			if n := int64(len(times)); q.Samples() > bound || 10*n > q.Samples() || n > maxSteps+extraSamples {
				t.Errorf("%s: %d times and %d samples", what, n, q.Samples())
			}
			if reach := (q.Now - times[len(times)-1]) / 1000; reach < min(span.Age, maxAge) {
				t.Errorf("%s: it reaches back %d s", what, reach)
			}
		}
	}
}
