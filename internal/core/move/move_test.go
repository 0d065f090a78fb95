package move

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// fake is a broker whose messages are single letters. As a dead letter, each
// has died in the queue of its own name.
type fake struct {
	// source holds the messages by id. One that has left is a space.
	source []byte
	taken  map[uint64]bool
	// queues has what arrived, by name. The queue "f" is full.
	queues  map[string]string
	damaged int64
	// permitted is how many more steps the user may take, or negative for any number.
	permitted int
	// alarm, if set, holds publishes back until it is closed.
	alarm  chan struct{}
	memory *budget.Pool
}

func newFake(messages string) *fake {
	return &fake{
		source:    []byte(messages),
		taken:     map[uint64]bool{},
		queues:    map[string]string{"a": "", "b": "", "f": ""},
		permitted: -1,
		memory:    budget.NewPool("transfers", 1<<20),
	}
}

func (f *fake) left() string                           { return strings.ReplaceAll(string(f.source), " ", "") }
func (f *fake) String() string                         { return "the source" }
func (f *fake) Status() queue.Status                   { return queue.Status{Ready: int64(len(f.left()))} }
func (f *fake) Cost(_, size int) int64                 { return int64(size) }
func (f *fake) RestoreAddress(m *queue.Content) string { return string(m.Body) }
func (f *fake) Begin(<-chan struct{}) Transaction      { return f }

func (f *fake) Search(s queue.Search) (page queue.Page, err error) {
	var id uint64
	if s.From != nil {
		id = *s.From
	}
	for ; id < uint64(len(f.source)); id++ {
		if len(page.Messages) == s.Limit {
			page.Next = &id
			return page, nil
		}
		page.Passed++
		m := queue.Delivery{ID: id, Content: queue.Content{Body: []byte{f.source[id]}}}
		if s.Filter.Matches(&m.Content) {
			page.Messages = append(page.Messages, queue.Found{Delivery: m})
			if s.Take {
				f.taken[id] = true
			}
		}
	}
	page.Damaged = f.damaged
	return page, nil
}

func (f *fake) Permit() error {
	if f.permitted == 0 {
		return errors.New("refused")
	}
	f.permitted--
	return nil
}

func (f *fake) AwaitNoAlarm(ctx context.Context) {
	if f.alarm != nil {
		select {
		case <-f.alarm:
		case <-ctx.Done():
		}
	}
}

func (f *fake) CopyTo(string, []*queue.Found) error { return errors.New("it has no past") }

func (f *fake) To(name string) (Commit, error) {
	if _, exists := f.queues[name]; !exists {
		return nil, fmt.Errorf("no queue %s", name)
	}
	return func(messages []*queue.Found) error {
		if name == "f" {
			return errors.New("full")
		}
		for _, m := range messages {
			f.queues[name] += string(m.Body)
		}
		return f.Discard(messages)
	}, nil
}

func (f *fake) Discard(messages []*queue.Found) error {
	for _, m := range messages {
		f.source[m.ID] = ' '
		delete(f.taken, m.ID)
	}
	return nil
}

func (f *fake) GiveBack(messages []*queue.Found) {
	for _, m := range messages {
		delete(f.taken, m.ID)
	}
}

func (f *fake) config(id string, request Request) Config {
	return Config{Request: request, ID: id, VHost: "/", Source: f, Host: f, Memory: f.memory}
}

func newRegistry(t *testing.T) *Registry {
	r := NewRegistry(slog.New(slog.DiscardHandler))
	t.Cleanup(r.Close)
	return r
}

func (f *fake) start(t *testing.T, r *Registry, request Request) *Move {
	t.Helper()
	if _, err := r.Start(f.config("id", request)); err != nil {
		t.Fatal(err)
	}
	return r.Find("/", "id")
}

func TestEveryMessageMovesOrStays(t *testing.T) {
	for name, c := range map[string]struct {
		messages string
		request  Request
		prepare  func(*fake)
		// want has the state, the counts of moved and skipped, and what is left and in the queues a and b.
		want, wantError string
	}{
		"all":         {messages: "xyz", request: Request{Action: ToQueue, Destination: "a"}, want: "done 3 0 |xyz|"},
		"by filter":   {messages: "xyx", request: Request{Action: ToQueue, Destination: "a", Filter: queue.Filter{Body: []byte("x")}}, want: "done 2 0 y|xx|"},
		"up to limit": {messages: "xyz", request: Request{Action: ToQueue, Destination: "a", Limit: 2}, want: "done 2 0 z|xy|"},
		"dry run":     {messages: "abx", request: Request{Action: Replay, DryRun: true}, want: "done 2 1 abx||"},
		"discard":     {messages: "xyz", request: Request{Action: Discard, Limit: 1}, want: "done 1 0 yz||"},
		"replay":      {messages: "abxa", request: Request{Action: Replay}, want: "done 3 1 x|aa|b"},
		"replay to a full queue": {
			messages: "afbxa", request: Request{Action: Replay},
			want: "failed 2 0 fbx|aa|", wantError: "full",
		},
		"destination deleted": {
			messages: "xy", request: Request{Action: ToQueue, Destination: "gone"},
			want: "failed 0 0 xy||", wantError: "no queue gone",
		},
		"permission revoked": {
			messages: "xyz", request: Request{Action: ToQueue, Destination: "a", Rate: 1},
			prepare: func(f *fake) { f.permitted = 2 },
			want:    "failed 2 0 z|xy|", wantError: "refused",
		},
		"damage": {
			messages: "xy", request: Request{Action: ToQueue, Destination: "a"},
			prepare: func(f *fake) { f.damaged = 1 },
			want:    "failed 2 0 |xy|", wantError: "the source has damaged messages, which stay in it: 1; 'siltmq inspect verify' finds the damage",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFake(c.messages)
			if c.prepare != nil {
				c.prepare(f)
			}
			r := newRegistry(t)
			m := f.start(t, r, c.request)
			r.running.Wait()
			s := m.Status()
			got := fmt.Sprintf("%s %d %d %s|%s|%s", s.State, s.Moved, s.Skipped, f.left(), f.queues["a"], f.queues["b"])
			if got != c.want || s.Error != c.wantError || s.Total != int64(len(c.messages)) {
				t.Errorf("%s: got %q and error %q of %d, want %q and %q", name, got, s.Error, s.Total, c.want, c.wantError)
			}
			if len(f.taken) > 0 || !f.memory.TryAcquire(f.memory.Limit()) {
				t.Errorf("%s: it kept memory, or the messages %v", name, slices.Collect(maps.Keys(f.taken)))
			}
		})
	}
}

func TestAMoveKeepsItsRateUntilItIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(strings.Repeat("x", 1000))
		m := f.start(t, newRegistry(t), Request{Action: ToQueue, Destination: "a", Rate: 100})
		time.Sleep(time.Second)
		m.Cancel()
		synctest.Wait()
		// Steps of 6 were due at 0, 60, ..., 960 ms.
		if s := m.Status(); s.State != Cancelled || s.Moved != 102 || len(f.left()) != 898 {
			t.Errorf("%+v with %d left", s, len(f.left()))
		}
	})
}

func TestOnlyAMoveThatPublishesWaitsForAnAlarm(t *testing.T) {
	for action, want := range map[Action]State{Replay: Running, Discard: Done} {
		synctest.Test(t, func(t *testing.T) {
			f := newFake("a")
			f.alarm = make(chan struct{})
			m := f.start(t, newRegistry(t), Request{Action: action})
			synctest.Wait()
			if got := m.Status().State; got != want {
				t.Errorf("%s is %s during an alarm", action, got)
			}
			close(f.alarm)
			synctest.Wait()
			if got := m.Status().State; got != Done {
				t.Errorf("%s is %s after an alarm", action, got)
			}
		})
	}
}

func TestARegistryBoundsItsMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRegistry(t)
		start := func(id string, alarm chan struct{}) error {
			f := newFake("a")
			f.alarm = alarm
			_, err := r.Start(f.config(id, Request{Action: Replay}))
			synctest.Wait()
			return err
		}
		for i := range maxEnded + 1 {
			if err := start(fmt.Sprint(i), nil); err != nil {
				t.Fatal(err)
			}
		}
		if all := r.Statuses(); len(all) != maxEnded || all[0].ID != "1" || r.Find("other", "1") != nil {
			t.Errorf("it remembers %d moves from %s on, or shows one to another vhost", len(all), all[0].ID)
		}

		for range maxRunning {
			if err := start("waiting", make(chan struct{})); err != nil {
				t.Fatal(err)
			}
		}
		if err := start("extra", nil); !errors.Is(err, ErrTooMany) {
			t.Errorf("past the limit: %v", err)
		}
		r.Close()
		if err := start("late", nil); !errors.Is(err, ErrClosed) || r.Find("/", "waiting").Status().State != Cancelled {
			t.Errorf("after Close: %v, and %+v", err, r.Find("/", "waiting").Status())
		}
	})
}

func TestRequestsThatMakeNoSenseAreRefused(t *testing.T) {
	for _, c := range []struct {
		request Request
		want    string
	}{
		{Request{Action: "copy"}, "the action must be move, replay, delete or rewind, not 'copy'"},
		{Request{Action: ToQueue}, "a move needs a destination, and only a rewind takes one too"},
		{Request{Action: Replay, Destination: "a"}, "a move needs a destination, and only a rewind takes one too"},
		{Request{Action: ToQueue, Queue: "a", Destination: "a"}, "the destination is the queue itself"},
		{Request{Action: Discard, Rate: -1}, "the limit and the rate cannot be negative"},
	} {
		if err := c.request.Check(); err == nil || err.Error() != c.want {
			t.Errorf("%+v: got %v, want %q", c.request, err, c.want)
		}
	}
}
