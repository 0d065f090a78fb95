package front

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a Server and one Conn on an in-memory pipe, under a fake clock. It is
// that Conn's Protocol too, and records what it is told. Neither the reader nor
// the writer runs, so the test plays their parts.
type rig struct {
	*testing.T
	server *Server
	conn   *Conn
	client net.Conn
	// diskRoom is what the disk has above its limit, before spill files.
	diskRoom atomic.Int64

	mu           sync.Mutex
	events       []string
	alarmReason  string
	alarmChanged chan struct{}
}

// withRig runs test, and checks that it leaves nothing charged.
func withRig(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.diskRoom.Store(1 << 40)
		spill := &budget.Spill{FS: fakedisk.New(1), Dir: "/"}
		spill.TakeRoom = func(n int64) (func(), bool) { return func() {}, n <= r.diskRoom.Load()-spill.Bytes() }
		r.server = NewServer(Config{Memory: budget.NewMemory(64 << 20), Spill: spill, Alarm: r.alarm, Log: slog.New(slog.DiscardHandler)})
		client, socket := net.Pipe()
		defer client.Close()
		r.client = client
		r.conn = newConn(r.server, socket)
		r.conn.protocol = r

		test(r)

		r.conn.releaseBuffers()
		r.is([]int64{r.server.PartialBytes(), spill.Bytes(), r.server.Memory.Blocked.Used()}, "[0 0 0]")
		r.is([]int{r.conn.partials, r.conn.transactions}, "[0 0]")
		for _, part := range r.server.Memory.Usage() {
			if part.Used != 0 {
				t.Errorf("%d bytes are still charged for %s", part.Used, part.Name)
			}
		}
	})
}

// forEach runs test with a new rig for each case.
func forEach[C any](t *testing.T, cases map[string]C, test func(r *rig, c C)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) { test(r, c) })
		})
	}
}

// is compares by printed form.
func (r *rig) is(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) record(words ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, strings.TrimSpace(fmt.Sprintln(words...)))
}

// saw checks what was recorded since its last call, once all goroutines are idle.
func (r *rig) saw(want string) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	got := strings.Join(r.events, "; ")
	r.events = nil
	r.mu.Unlock()
	r.is(got, want)
}

// begin runs work in the background, and records its result.
func (r *rig) begin(work func() error) {
	go func() { r.record("returned", work()) }()
}

func (r *rig) alarm() (string, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.alarmReason, r.alarmChanged
}

// setAlarm ends the alarm if reason is empty.
func (r *rig) setAlarm(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.alarmChanged != nil {
		close(r.alarmChanged)
	}
	r.alarmReason = reason
	r.alarmChanged = nil
	if reason != "" {
		r.alarmChanged = make(chan struct{})
	}
}

// leave takes all but n bytes of an allowance, until the function that it returns is called.
func leave(a *budget.Allowance, n int64) (release func()) {
	taken := a.Limit() - n
	a.Charge(taken)
	return sync.OnceFunc(func() { a.Release(taken) })
}

func (r *rig) write(text string) {
	r.conn.Out.Write(func(frames []byte) []byte { return append(frames, text...) })
}

// runWriter starts the writer. finish ends it, and returns all that the client got.
func (r *rig) runWriter() (finish func() string) {
	go r.conn.Writer.run()
	received := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(r.client)
		received <- all
	}()
	return func() string {
		synctest.Wait()
		r.conn.Out.close()
		<-r.conn.Writer.done
		_ = r.conn.socket.Close()
		return string(<-received)
	}
}

// runTasks plays a reader that has been interrupted, or will be.
func (r *rig) runTasks() {
	r.Helper()
	r.is(r.conn.Fill(1), nil)
}

// Serve records the input until it fails.
func (r *rig) Serve() error {
	for {
		if err := r.conn.Fill(1); err != nil {
			return err
		}
		if unread := r.conn.In.Unread(); len(unread) > 0 {
			r.record("read", string(unread))
			r.conn.In.SkipAll()
		}
	}
}

func (r *rig) Leave() { r.record("leave") }

func (r *rig) SendClose(cause error) {
	r.record("close:", cause)
	r.write("bye")
}

func (r *rig) AwaitClose(error) { r.conn.Drain(closeTimeout / 4) }

func (r *rig) SendBlocked(reason string) {
	if reason == "" {
		r.record("unblocked")
	} else {
		r.record("blocked:", reason)
	}
}

func (r *rig) flush() error {
	r.record("flush")
	return nil
}
