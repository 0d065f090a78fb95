package broker

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// lifeType is a queue type whose queues note how they are opened, frozen and deleted.
type lifeType struct {
	queue.Type
	mu     sync.Mutex
	events []string
}

type lifeQueue struct {
	rigQueue
	typ *lifeType
}

func (t *lifeType) Start() {}

func (t *lifeType) Open(def meta.Queue, settings queue.Settings, _ queue.Host) (queue.Queue, error) {
	q := &lifeQueue{rigQueue: rigQueue{name: def.Name}, typ: t}
	q.note("opened")
	if settings.Frozen {
		q.Configure(settings)
	}
	return q, nil
}

func (q *lifeQueue) note(event string) {
	q.typ.mu.Lock()
	defer q.typ.mu.Unlock()
	q.typ.events = append(q.typ.events, q.name+" "+event)
}

func (q *lifeQueue) Configure(settings queue.Settings) {
	q.note(map[bool]string{true: "frozen", false: "thawed"}[settings.Frozen])
}

// Status gives a message to each queue but the one named "empty".
func (q *lifeQueue) Status() (status queue.Status) {
	if q.name != "empty" {
		status.Ready = 1
	}
	return status
}

func (q *lifeQueue) Delete() int64 {
	q.note("deleted")
	return 0
}

// lifeRig is a broker of such queues.
type lifeRig struct {
	rig
	typ lifeType
}

func newLifeRig(t *testing.T, definitions meta.Log) *lifeRig {
	r := &lifeRig{rig: rig{t: t}}
	var err error
	r.Broker, err = New(Config{Definitions: definitions, Types: map[string]queue.Type{ClassicType: &r.typ}})
	r.ok(err)
	t.Cleanup(r.Close)
	return r
}

// saw checks what has happened to the queues since the last call.
func (r *lifeRig) saw(want ...string) {
	r.t.Helper()
	synctest.Wait()
	r.typ.mu.Lock()
	defer r.typ.mu.Unlock()
	if !slices.Equal(r.typ.events, want) {
		r.t.Fatalf("got %q, want %q", r.typ.events, want)
	}
	r.typ.events = nil
}

// deleteUndoably declares queues and deletes them, a second apart.
func (r *lifeRig) deleteUndoably(names ...string) {
	r.put(meta.VHost{Name: "/"})
	admin, err := r.ConnectTrusted("/", nil)
	r.ok(err)
	for _, name := range names {
		r.put(meta.Queue{VHost: "/", Name: name, Durable: true})
		_, err = admin.DeleteQueueUndoably(name, false, false)
		r.ok(err)
		time.Sleep(time.Second)
	}
	r.typ.events = nil
}

func TestAQueueIsOpenedOnceHoweverItsNodeLearnsOfDeletionsAndUndos(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := meta.NewMemory(), meta.NewMemory()
		r := newLifeRig(t, follower)
		r.ok(leader.Join())
		commit := func(commands ...meta.Command) {
			_, err := leader.Apply(leader.Applied()+1, commands)
			r.ok(err)
		}
		byLog := func(commands ...meta.Command) {
			commit(commands...)
			_, err := follower.Apply(leader.Applied(), commands)
			r.ok(err)
		}
		bySnapshot := func(commands ...meta.Command) {
			commit(commands...)
			r.ok(follower.Restore(leader.Snapshot()))
		}
		q := meta.Queue{ID: 1, VHost: "/", Name: "q", Type: ClassicType, Durable: true}
		hidden := q
		hidden.Deletion = &meta.Deletion{At: 1, Until: time.Now().Add(time.Hour).UnixMilli()}
		hide := meta.Hide(q, "", 1, hidden.Deletion.Until)
		bySnapshot(meta.Put(meta.VHost{Name: "/"}), meta.Put(q))
		r.saw("q opened")
		original := r.Queue("/", "q")

		for _, learn := range []func(...meta.Command){byLog, bySnapshot} {
			learn(hide)
			r.saw("q frozen")
			learn(meta.Unhide(hidden), hide)
			r.saw()
			learn(meta.Unhide(hidden))
			r.saw("q thawed")
			learn(hide, meta.Unhide(hidden))
			r.saw()
			if r.Queue("/", "q") != original || len(r.DeletedQueues()) > 0 {
				t.Fatal("the queue is not back under its name")
			}
		}
		bySnapshot(hide, meta.Put(q), meta.Hold(hidden, 2))
		r.saw("q opened", "q frozen")
		byLog(meta.Delete(meta.VHost{Name: "/"}))
		r.saw("q deleted", "q deleted")
	})
}

func TestADeletedQueueStaysFrozenThroughARestartAndIsFreedOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		definitions := meta.NewMemory()
		r := newLifeRig(t, definitions)
		r.deleteUndoably("q")
		r.Close()
		time.Sleep(UndoWindow - time.Minute)

		r = newLifeRig(t, definitions.Restarted())
		time.Sleep(58 * time.Second)
		r.saw("q opened", "q frozen")
		time.Sleep(2 * time.Second)
		r.saw("q deleted")

		r = newLifeRig(t, definitions.Restarted()) // its time ran out while the node was down
		time.Sleep(2 * time.Second)
		r.saw("q opened", "q frozen", "q deleted")
	})
}

func TestAFullDiskTakesTheOldestDeletionThatHasMessagesAndIsNotBeingUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		definitions := meta.NewMemory()
		r := newLifeRig(t, definitions)
		r.deleteUndoably("held", "empty", "older", "newer")
		r.put(meta.Queue{VHost: "/", Name: "held"})
		held := r.DeletedQueues()[0]
		_, err := definitions.Submit(meta.Hold(held.Queue.hiddenAs(held.Deletion), r.Queue("/", "held").def.ID))
		r.ok(err)
		freed := []bool{r.freeOldestDeletion(), r.freeOldestDeletion(), r.freeOldestDeletion()}
		r.saw("held opened", "older deleted", "newer deleted")
		if !slices.Equal(freed, []bool{true, true, false}) {
			t.Errorf("it reported %v", freed)
		}
	})
}
