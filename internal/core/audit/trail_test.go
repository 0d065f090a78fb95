package audit

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func open(t *testing.T, fs disk.FS) *Trail {
	trail := Open(fs, "/audit", "n1", nil, slog.New(slog.DiscardHandler))
	t.Cleanup(trail.Close)
	return trail
}

func purge(queue string) []Event {
	return []Event{{Type: "queue.purged", VHost: "/", Name: queue, Actor: Actor{User: "ops", Via: "http"}, Messages: new(int64(7))}}
}

func wantNames(t *testing.T, trail *Trail, q Query, want string) {
	t.Helper()
	q.Limit = max(q.Limit, 3)
	var names []string
	for _, e := range trail.Search(q) {
		names = append(names, e.Name)
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("%+v finds %q, want %q", q, got, want)
	}
}

func TestANotableEventOutlastsAKillAtOnceAndPowerLossAfterASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := fakedisk.New(1)
		open(t, fs).Record(purge("a"))
		fs = fs.Kill()
		trail := open(t, fs)
		wantNames(t, trail, Query{}, "a")
		trail.Record(purge("b"))
		time.Sleep(syncPause + time.Millisecond)
		wantNames(t, open(t, fs.PowerLoss()), Query{}, "b a")
	})
}

func TestAFloodOfOneClassIsBoundedAndSparesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := fakedisk.New(1)
		trail := open(t, fs)
		trail.Record(purge("q"))
		for i := range 3000 {
			trail.Record([]Event{{Type: "user.authentication.failure", Name: fmt.Sprint(i), Actor: Actor{User: strings.Repeat("x", 9999)}, Class: Access}})
			time.Sleep(time.Millisecond)
		}
		time.Sleep(syncPause)
		if used := fs.Used(); used > 2*int64(classes[Access].chunkSize)+padding+16<<10 {
			t.Errorf("the files take %d bytes", used)
		}
		for _, trail := range []*Trail{trail, open(t, fs.Kill())} {
			wantNames(t, trail, Query{Type: "queue"}, "q")
			wantNames(t, trail, Query{}, "2999 2998 2997")
			wantNames(t, trail, Query{Name: "0"}, "")
		}
	})
}

func TestWhatAFullDiskRefusedIsWrittenOnceThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := fakedisk.New(1)
		fs.SetCapacity(1)
		trail := open(t, fs)
		trail.Record(purge("q"))
		wantNames(t, trail, Query{}, "q")
		fs.SetCapacity(1 << 30)
		time.Sleep(2 * syncPause)
		wantNames(t, open(t, fs.Kill()), Query{}, "q")
	})
}

// hanging is a disk on which, once it has a thaw, no file opens until that is closed.
type hanging struct {
	disk.FS
	thaw chan struct{}
}

func (h *hanging) Edit(path string) (disk.File, error) {
	if h.thaw != nil {
		<-h.thaw
	}
	return h.FS.Edit(path)
}

func TestAHungDiskDelaysOneEventAndHidesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := &hanging{FS: fakedisk.New(1)}
		trail, start := open(t, fs), time.Now()
		fs.thaw = make(chan struct{})
		defer close(fs.thaw)
		for _, name := range []string{"a", "b", "c"} {
			trail.Record(purge(name))
		}
		if waited := time.Since(start); waited != writeWait {
			t.Errorf("waited %v", waited)
		}
		wantNames(t, trail, Query{}, "c b a")
	})
}

func TestDamagedAndTornLinesCostNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := fakedisk.New(1)
		text := `{"time":1,"type":"t","name":"a"}` + "\n\x00\x00\n\n" + `{"time":2,"name":` + "\n" + `{"time":3,"name":"b"}` + "\n" + `{"time":4,` + strings.Repeat(" ", 999)
		if err := fs.MkdirAll("/audit"); err != nil {
			t.Fatal(err)
		}
		if err := disk.WriteFile(fs, "/audit/"+fileName(Notable, 5), []byte(text)); err != nil {
			t.Fatal(err)
		}
		open(t, fs).Record(purge("c"))
		wantNames(t, open(t, fs.Kill()), Query{}, "c b a")
	})
}

func TestSearchMatchesWholeFieldsAndAnyText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trail := open(t, fakedisk.New(1))
		var times []int64
		for _, e := range []Event{
			{Type: "queue.created", VHost: "v", Name: "q", Class: Topology, Details: map[string]any{"arguments": wire.Table{"x": math.NaN()}}},
			{Type: "queue.purged", VHost: "v2", Name: "q2", Actor: Actor{User: "ann"}},
			{Type: "queues.x", Name: `<Ü"&>`, Details: map[string]any{"user": "ann", "name": "q"}},
		} {
			trail.Record([]Event{e})
			times = append(times, time.Now().UnixMilli())
			time.Sleep(time.Second)
		}
		wantNames(t, trail, Query{Name: "q"}, "q")
		wantNames(t, trail, Query{VHost: "v"}, "q")
		wantNames(t, trail, Query{User: "ann"}, "q2")
		wantNames(t, trail, Query{Type: "queue"}, "q2 q")
		wantNames(t, trail, Query{Text: `<ü"&`}, `<Ü"&>`)
		wantNames(t, trail, Query{Since: times[1], Until: times[1]}, "q2")
	})
}

func TestNoDefinitionGivesUpASecret(t *testing.T) {
	const secret = "s3cret"
	for _, o := range []meta.Object{
		meta.User{Name: "u", PasswordHash: []byte(secret)},
		meta.Parameter{VHost: "/", Component: "shovel", Name: "s", Value: []byte(`{"src-uri":"amqp://u:s3cret@h","src-queue":"q","dest-publish-properties":{"app_id":"s3cret"}}`)},
		meta.Parameter{VHost: "/", Component: "federation-upstream", Name: "u", Value: []byte(`{"uri":["amqp://u:s3cret@h"]}`)},
		meta.Parameter{Name: "global", Value: []byte(`{"queue":"s3cret"}`)},
		meta.Parameter{Name: "global", Value: []byte(`"s3cret"`)},
	} {
		for _, deleted := range []bool{false, true} {
			events := Describe(meta.Change{Object: o, Deleted: deleted}, nil)
			text, err := json.Marshal(events)
			if err != nil || len(events) == 0 || strings.Contains(fmt.Sprint(string(text), events[0].Headers()), secret) {
				t.Errorf("got %s, %v", text, err)
			}
		}
	}
}

func BenchmarkRecord(b *testing.B) {
	trail := Open(disk.OS, b.TempDir(), "n1", nil, slog.New(slog.DiscardHandler))
	defer trail.Close()
	change := meta.Change{Object: meta.Queue{VHost: "/", Name: "amq.gen-0123456789abcdefghijkl", Type: "t", Owner: 1}}
	b.ReportAllocs()
	for b.Loop() {
		trail.Record(Describe(change, nil))
	}
}
