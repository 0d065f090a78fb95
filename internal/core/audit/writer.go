package audit

import "time"

const (
	// writePause gathers events that are not urgent into one write.
	writePause = 100 * time.Millisecond
	// syncPause is the time from a write to its sync, and from a failure to the next try.
	syncPause = time.Second
)

// write keeps the files up with the chunks, until Close. Syncs run beside it, one
// at a time, since a busy disk takes longer over one than an event may wait.
func (t *Trail) write() {
	var due <-chan time.Time
	// syncing is closed when the last sync has ended.
	syncing := make(chan struct{})
	close(syncing)
	for {
		isDue := false
		select {
		case <-t.changed:
			t.pause()
		case <-due:
			due = nil
			isDue = true
		case <-t.stop:
			t.finish(syncing)
			return
		}
		_, err := t.save()
		if isDue && isClosed(syncing) {
			syncing = t.beginSync()
		}
		if due == nil && (err != nil || len(t.files.unsynced) > 0) {
			due = time.After(syncPause)
		}
	}
}

func (t *Trail) pause() {
	select {
	case <-t.urgent:
	case <-t.stop:
	case <-time.After(writePause):
	}
}

// save is one round of the writer. It logs the first of a run of failures, and its end.
func (t *Trail) save() (chunks [classCount][2]chunk, err error) {
	t.mu.Lock()
	chunks = t.chunks
	written := t.written
	t.written = make(chan struct{})
	t.mu.Unlock()

	err = t.files.save(&chunks)

	t.mu.Lock()
	t.hung = false
	close(written)
	t.mu.Unlock()
	switch {
	case err != nil && !t.failing:
		t.log.Warn("cannot write the audit history; it is kept in memory until that works again", "error", err)
	case err == nil && t.failing:
		t.log.Info("the audit history is written again")
	}
	t.failing = err != nil
	return chunks, err
}

// beginSync does not repeat a sync that fails, since the kernel reports a failed write only once.
func (t *Trail) beginSync() (ended chan struct{}) {
	ended = make(chan struct{})
	names := t.files.takeUnsynced()
	go func() {
		defer close(ended)
		if err := t.files.sync(names); err != nil {
			t.log.Warn("cannot sync the audit history; a power loss may cost its latest events", "error", err)
		}
	}()
	return ended
}

// finish is the last round.
func (t *Trail) finish(syncing chan struct{}) {
	if chunks, err := t.save(); err != nil {
		t.log.Warn("the audit history loses the events that could not be written; look for them in the log",
			"events", t.files.unsaved(&chunks), "error", err)
	}
	<-syncing
	<-t.beginSync()
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
