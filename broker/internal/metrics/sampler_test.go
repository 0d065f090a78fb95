package metrics

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/broker/internal/timeseries"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newBroker returns a core on a fake disk, with queues q0, q1 and so on in the vhost "/".
func newBroker(t *testing.T, queues int) *broker.Broker {
	log := slog.New(slog.DiscardHandler)
	store, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 64 << 10}})
	must(t, err)
	classics := classic.New(store, log)
	b, err := broker.New(broker.Config{Definitions: meta.NewMemory(), Types: map[string]queue.Type{broker.ClassicType: classics}, Logger: log})
	must(t, err)
	t.Cleanup(func() {
		b.Close()
		classics.Close()
		must(t, store.Close())
	})
	objects := []meta.Object{meta.VHost{Name: "/"}}
	for i := range queues {
		objects = append(objects, meta.Queue{VHost: "/", Name: fmt.Sprint("q", i), Type: broker.ClassicType, Durable: true})
	}
	refusals, err := b.Define(objects...)
	for _, err := range append(refusals, err) {
		must(t, err)
	}
	return b
}

func TestSamplesReadTheQueuesThatChangedAndFewOthers(t *testing.T) {
	const queues = 2000
	b := newBroker(t, queues)
	s := newSampler(b, HistoryOptions{}) // the test takes the samples itself
	s.recorder = newRecorder(s.stores, nil)
	var clock sampleClock
	session, err := b.ConnectTrusted("/", nil)
	must(t, err)
	defer session.Close()
	want := func(name string, messages int64) {
		t.Helper()
		s.step(clock.advance(time.Now()))
		if got := s.recorder.queues[b.Queue("/", name).Definition().ID].depth; got != (Depth{Ready: messages}) {
			t.Errorf("the sample has %+v in %s, want %d ready", got, name, messages)
		}
	}
	for i := range 3 {
		name := fmt.Sprint("q", i)
		message := broker.Publishing{RoutingKey: []byte(name), Properties: []byte{0, 0}, Body: []byte("body")}
		publisher := session.NewPublisher(t.Context().Done(), nil)
		_, err := publisher.Add([]broker.Publishing{message, message})
		must(t, err)
		stored := make(chan error, 1)
		publisher.Send(func(_ []int, err error) { stored <- err })
		must(t, <-stored)
		want(name, 2)
		_, err = session.PurgeQueue(name)
		must(t, err)
		want(name, 0)
	}
	read := 0
	s.changed.Take(func(*broker.Queue, bool) { read++ }, func(string, string) {})
	if read > queues/10 {
		t.Errorf("an idle sample reads %d of %d queues", read, queues)
	}
}

func TestANewVHostOrExchangeDoesNotInheritThePastOfItsName(t *testing.T) {
	b := newBroker(t, 0)
	s := newSampler(b, HistoryOptions{})
	r := newRecording(HistoryOptions{})
	s.recorder = r.recorder
	step := func() {
		s.step(stretch{start: r.end, end: r.end + 5000, afterGap: r.round == 0})
		r.end += 5000
	}
	define := func() {
		_, err := b.Define(meta.VHost{Name: "/"}, meta.Exchange{VHost: "/", Name: "x", Type: "fanout", Durable: true})
		must(t, err)
	}
	series := map[timeseries.Key]*timeseries.Store{vhostKey("/"): r.stores.totals}
	for _, name := range []string{"x", "amq.direct", ""} {
		series[exchangeKey{vhost: "/", name: name}.series()] = r.stores.queues
	}
	define()
	for key, store := range series { // as from an earlier run, so that no counter is seen to fall
		store.Set(key, timeseries.Update{Growth: Counters{77}})
	}
	r.stores.commit(stretch{start: r.end - 5000, end: r.end})
	want := func(count int64) {
		t.Helper()
		step()
		for key, store := range series {
			if got := store.Read(key, []int64{r.end, r.end - 5000})[0].Counts[0]; got != count {
				t.Errorf("series %x has counted %d, want %d", key, got, count)
			}
		}
	}
	want(77)
	_, err := b.Remove(meta.VHost{Name: "/"})
	must(t, err)
	define()
	want(0)
}
