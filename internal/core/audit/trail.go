package audit

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const (
	// maxText bounds what a client can choose of an event's fields, and maxLine the whole of it.
	maxText = 255
	maxLine = 8 << 10
	// writeWait is how long an urgent event waits to be in its file, where a kill cannot lose it.
	writeWait = 250 * time.Millisecond
)

// classes gives each its files' name, and the size at which it begins a new chunk.
var classes = [classCount]struct {
	name      string
	chunkSize int
}{
	Notable:   {name: "notable", chunkSize: 2 << 20},
	Topology:  {name: "topology", chunkSize: 512 << 10},
	Temporary: {name: "temporary", chunkSize: 256 << 10},
	Access:    {name: "access", chunkSize: 256 << 10},
	Taken:     {name: "taken", chunkSize: 256 << 10},
}

// chunk is events as lines of JSON, oldest first, and one file. Its lines only grow,
// so a copy of the struct can be read with no lock.
type chunk struct {
	number uint64
	lines  []byte
}

// Trail is a node's recent events. Each class has two chunks: when the newer is full
// it becomes the older, and the events of the older are forgotten.
type Trail struct {
	node string
	log  *slog.Logger
	// files and failing belong to the writer.
	files   files
	failing bool

	mu     sync.Mutex
	chunks [classCount][2]chunk
	// written is closed when the writer has ended a round that began after all that is in chunks now.
	written chan struct{}
	// hung says that an event has waited for the writer in vain, so that the next need not until its round ends.
	hung bool

	// changed wakes the writer, and urgent cuts its pause short.
	changed, urgent chan struct{}
	stop            chan struct{}
	running         sync.WaitGroup
}

// Open loads the trail that is in dir, and keeps it there. A file that cannot be
// read or written is logged, and stops nothing. The files grow only by what takeRoom
// grants, which may be nil for no limit.
func Open(fs disk.FS, dir, node string, takeRoom RoomFunc, log *slog.Logger) *Trail {
	t := &Trail{
		node: node, log: log, files: files{fs: fs, dir: dir, takeRoom: takeRoom},
		written: make(chan struct{}), changed: make(chan struct{}, 1), urgent: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	var err error
	t.chunks, err = t.files.load()
	if err != nil {
		log.Warn("could not read all of the audit history", "error", err)
	} else {
		t.files.pad(t.chunks[Notable][1].number)
	}
	t.running.Go(t.write)
	return t
}

// Close writes what is left.
func (t *Trail) Close() {
	close(t.stop)
	t.running.Wait()
}

// Stamp sets an event's time and node, and cuts it to size. Record does that too.
func (t *Trail) Stamp(e *Event) { t.encode(e, time.Now()) }

func (t *Trail) encode(e *Event, now time.Time) (line []byte) {
	e.Time = now.UnixMilli()
	e.Node = t.node
	for _, text := range []*string{&e.VHost, &e.Name, &e.User} {
		if len(*text) > maxText {
			*text = strings.ToValidUTF8((*text)[:maxText], "")
		}
	}
	line, err := json.Marshal(e)
	if err != nil || len(line) > maxLine { // a table may hold a NaN
		e.Details = smallDetails(e.Details)
		line, _ = json.Marshal(e)
	}
	return append(line, '\n')
}

func smallDetails(details map[string]any) map[string]any {
	small := map[string]any{"truncated": true}
	for name, value := range details {
		if text, err := json.Marshal(value); err == nil && len(text) <= 2*maxText {
			small[name] = value
		}
	}
	return small
}

// Record logs events, and adds them to the trail. If any is urgent, it waits
// once for all to be written, and for no longer than writeWait.
func (t *Trail) Record(events []Event) {
	var written chan struct{}
	now := time.Now()
	for i := range events {
		e := &events[i]
		line := t.encode(e, now)
		if ctx := context.Background(); t.log.Enabled(ctx, e.level()) {
			t.log.LogAttrs(ctx, e.level(), "audit", e.attrs()...)
		}
		if saved := t.add(e.Class, line); e.isUrgent() {
			written = saved
		}
	}
	if slices.ContainsFunc(events, func(e Event) bool { return e.Class != Temporary || e.isUrgent() }) {
		signal(t.changed)
	}
	if written != nil {
		t.await(written)
	}
}

// add returns the channel to wait on for the line to be in its file, or nil if that would be in vain.
func (t *Trail) add(class Class, line []byte) (written chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pair := &t.chunks[class]
	if len(pair[1].lines)+len(line) > classes[class].chunkSize {
		pair[0] = pair[1]
		pair[1] = chunk{number: pair[0].number + 1}
	}
	pair[1].lines = append(pair[1].lines, line...)
	if t.hung {
		return nil
	}
	return t.written
}

func (t *Trail) await(written chan struct{}) {
	signal(t.urgent)
	select {
	case <-written:
	case <-t.stop:
	case <-time.After(writeWait):
		t.mu.Lock()
		defer t.mu.Unlock()
		if !isClosed(written) { // or no round might follow to clear it
			t.hung = true
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
