package audit

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestAnOperatorsChangeOutlastsAKillAndNoFloodWaitsForTheDisk(t *testing.T) {
	for _, c := range []struct {
		via   string
		class Class
		want  string
	}{
		{via: "http", class: Topology, want: "q"},
		{via: "http", class: Temporary, want: "q"},
		{via: "ctl", class: Topology, want: "q"},
		{via: "amqp", class: Topology},
		{via: "amqp", class: Temporary},
		{via: "http", class: Access},
		{via: "http", class: Taken},
	} {
		t.Run(c.via+"/"+classes[c.class].name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := fakedisk.New(1)
				start := time.Now()
				open(t, fs).Record([]Event{{Name: "q", Actor: Actor{Via: c.via}, Class: c.class}})
				if waited := time.Since(start); waited != 0 {
					t.Errorf("waited %v", waited)
				}
				wantNames(t, open(t, fs.Kill()), Query{}, c.want)
			})
		})
	}
}

func TestPurgesOnAFullDiskOutlastKills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := fakedisk.New(1)
		trail := open(t, fs)
		for range padding / 50 { // more than the first padding holds
			trail.Record(purge("earlier"))
		}
		fs.SetCapacity(fs.Used())
		for _, name := range []string{"a", "b", "c"} {
			trail.Record(purge(name))
			fs = fs.Kill()
			trail = open(t, fs)
		}
		wantNames(t, trail, Query{}, "c b a")
	})
}

// rationed is a trail that gets room only while hasRoom is set.
type rationed struct {
	*Trail
	disk    *fakedisk.Disk
	hasRoom atomic.Bool
	lines   bytes.Buffer
}

func openWithoutMoreRoom() *rationed {
	r := &rationed{disk: fakedisk.New(1)}
	r.hasRoom.Store(true)
	takeRoom := func(int64) (func(), bool) { return func() {}, r.hasRoom.Load() }
	r.Trail = Open(r.disk, "/audit", "n1", takeRoom, slog.New(slog.NewTextHandler(&r.lines, &slog.HandlerOptions{Level: slog.LevelWarn})))
	r.hasRoom.Store(false)
	return r
}

// flood records more events of each class than the padding holds.
func (r *rationed) flood() (events int) {
	const each = 400
	for class := range classCount {
		batch := make([]Event, each)
		for i := range batch {
			batch[i] = Event{Type: classes[class].name, Name: fmt.Sprint(i), VHost: strings.Repeat("v", maxText), Class: class}
		}
		r.Record(batch)
	}
	time.Sleep(2 * syncPause)
	return each * int(classCount)
}

func TestTheFilesGrowOnlyByRoomThatIsGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openWithoutMoreRoom()
		defer r.Close()
		before := r.disk.Used()
		events := r.flood()
		if grown := r.disk.Used() - before; grown != 0 {
			t.Errorf("the files grew by %d bytes", grown)
		}
		r.hasRoom.Store(true)
		time.Sleep(2 * syncPause)
		if kept := len(open(t, r.disk.Kill()).Search(Query{Limit: events})); kept != events {
			t.Errorf("%d of %d events were written once there was room", kept, events)
		}
	})
}

func TestAStopSaysHowManyEventsFoundNoRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openWithoutMoreRoom()
		events := r.flood()
		r.Close()
		kept := len(open(t, r.disk.Kill()).Search(Query{Limit: events}))
		if kept == 0 || !strings.Contains(r.lines.String(), fmt.Sprintf(" events=%d ", events-kept)) {
			t.Errorf("%d of %d events are kept, and the log says:\n%s", kept, events, &r.lines)
		}
	})
}

// slow is a disk that takes its time to sync a directory, or to open a file for writing.
type slow struct {
	disk.FS
	sync, edit atomic.Int64
}

func (s *slow) SyncDir(dir string) error {
	time.Sleep(time.Duration(s.sync.Load()))
	return s.FS.SyncDir(dir)
}

func (s *slow) Edit(path string) (disk.File, error) {
	time.Sleep(time.Duration(s.edit.Load()))
	return s.FS.Edit(path)
}

func TestAnEventIsWrittenDuringASlowSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakedisk.New(1)
		fs := &slow{FS: fake}
		trail := open(t, fs)
		fs.sync.Store(int64(time.Minute))
		trail.Record(purge("a"))
		time.Sleep(2 * syncPause)
		trail.Record(purge("b"))
		wantNames(t, open(t, fake.Kill()), Query{}, "b a")
	})
}

func TestEventsWaitAgainOnceASlowWriteHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakedisk.New(1)
		fs := &slow{FS: fake}
		trail := open(t, fs)
		fs.edit.Store(int64(2 * writeWait))
		trail.Record(purge("a"))
		fs.edit.Store(0)
		time.Sleep(2 * writeWait)
		trail.Record(purge("b"))
		wantNames(t, open(t, fake.Kill()), Query{}, "b a")
	})
}
