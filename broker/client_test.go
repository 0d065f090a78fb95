package broker_test

import (
	"log/slog"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// These functions play a front end's part for the tests that use only the exported API.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newClassicType returns the real classic type, on a disk in memory.
func newClassicType(t *testing.T) queue.Type {
	store, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 64 << 10}})
	must(t, err)
	classics := classic.New(store, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		classics.Close()
		must(t, store.Close())
	})
	return classics
}

// send waits for the confirm of what p has gathered.
func send(t *testing.T, p *broker.Publisher) {
	t.Helper()
	confirm := make(chan error, 1)
	p.Send(func(refused []int, err error) {
		if len(refused) > 0 {
			t.Errorf("the messages %v were refused", refused)
		}
		confirm <- err
	})
	must(t, <-confirm)
}

// wakeups is a queue.Sink that remembers one wake.
type wakeups chan struct{}

func (w wakeups) Cancelled() {}

func (w wakeups) Wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// receive waits for a wake, reads all that the consumer may have, and returns
// its ids. want is the bodies, joined.
func receive(t *testing.T, c *broker.Consumer, sink wakeups, want string) (ids []uint64) {
	t.Helper()
	<-sink
	got := ""
	for more := true; more; {
		var err error
		more, err = c.Read(1<<20, func(d *queue.Delivery) {
			got += string(d.Body)
			ids = append(ids, d.ID)
		})
		must(t, err)
	}
	if got != want {
		t.Fatalf("received %q, want %q", got, want)
	}
	return ids
}

// wantBodies returns a queue's messages. want is their bodies, joined.
func wantBodies(t *testing.T, s *broker.Session, name, want string) []queue.Found {
	t.Helper()
	page, err := s.Browse(name, broker.BrowseRequest{Limit: 100, BodyLimit: queue.Unlimited})
	must(t, err)
	got := ""
	for _, m := range page.Messages {
		got += string(m.Body)
	}
	if got != want {
		t.Fatalf("%s holds %q, want %q", name, got, want)
	}
	return page.Messages
}
