package durable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Errors to match with errors.Is.
var (
	// ErrClosed reports the use of a closed Queue.
	ErrClosed = errors.New("the queue is closed")
	// ErrLocked reports that the directory is open already, in this process or another.
	ErrLocked = errors.New("the queue is in use")
	// ErrLost reports messages that were damaged on disk. They are gone, and the queue goes on.
	ErrLost = errors.New("lost to damage")
)

// segmentSize is small, since even an empty queue takes a few segments.
const segmentSize = 4 << 20

// Message is one that was received.
type Message struct {
	// ID names it to Ack and Requeue, until the Queue is closed.
	ID uint64
	// Body is the caller's to keep.
	Body []byte
	// Redelivered says that it may have been received before.
	Redelivered bool
}

// Queue is an open queue.
type Queue struct {
	store *msgstore.Store
	index *index
	lock  io.Closer
	// arrived wakes one receiver, which wakes the next if it leaves something.
	arrived chan struct{}

	// open is read-locked by each call that uses the store, so that Close can wait for them.
	open      sync.RWMutex
	closing   chan struct{}
	closeOnce sync.Once
}

// Open opens the queue in dir, or makes one if dir is missing or empty. It refuses a
// directory that holds anything else, such as a broker's data.
func Open(dir string) (*Queue, error) {
	return open(dir, msgstore.Options{FS: disk.OS, SegmentSize: segmentSize, KeepFree: 2 * segmentSize})
}

func open(dir string, options msgstore.Options) (*Queue, error) {
	lock, err := claim(options.FS, dir)
	if err != nil {
		return nil, err
	}
	store, err := msgstore.Open(filepath.Join(dir, "log"), options)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	x := newIndex(store, filepath.Join(dir, "index"))
	if err = x.files.FS.MkdirAll(x.files.Path); err == nil {
		err = store.Recover(x)
	}
	if err != nil {
		_ = store.Close() // it can only repeat the error
		return nil, errors.Join(err, lock.Close())
	}
	return &Queue{store: store, index: x, lock: lock, arrived: make(chan struct{}, 1), closing: make(chan struct{})}, nil
}

// Close waits for the calls that are running, ends those of Receive that wait, and unlocks
// the directory. What was received and not acknowledged comes again after the next Open.
func (q *Queue) Close() (err error) {
	q.closeOnce.Do(func() {
		close(q.closing)
		q.open.Lock()
		defer q.open.Unlock()
		err = errors.Join(q.store.Close(), q.lock.Close())
	})
	return err
}

// enter keeps the store open until the caller unlocks q.open, unless it fails.
func (q *Queue) enter() error {
	q.open.RLock()
	err := q.store.Err()
	select {
	case <-q.closing:
		err = ErrClosed
	default:
	}
	if err != nil {
		q.open.RUnlock()
	}
	return err
}

func (q *Queue) wake() {
	select {
	case q.arrived <- struct{}{}:
	default:
	}
}

// Append adds messages at the end, and returns once they are on disk. They go in one
// write, of under 256 MiB, and calls that run side by side share a sync.
//
// On a full disk the error matches syscall.ENOSPC or EDQUOT, nothing is added and the queue
// goes on. After a failed write or sync they may or may not be stored, and the queue must be opened anew.
func (q *Queue) Append(bodies ...[]byte) error {
	if err := q.enter(); err != nil {
		return err
	}
	defer q.open.RUnlock()
	if len(bodies) == 0 {
		return nil
	}
	q.store.Throttle(q.closing)
	position, err := q.write(bodies)
	if err != nil {
		return err
	}
	q.wake()
	synced := make(chan error, 1)
	q.store.AfterSync(position, func(err error) { synced <- err })
	return <-synced
}

func (q *Queue) write(bodies [][]byte) (msgstore.Address, error) {
	size := 0
	for _, body := range bodies {
		size += msgstore.RecordSize(len(body), 1)
	}
	w := q.store.Lock()
	defer w.Unlock()
	if err := w.Reserve(size); err != nil {
		return 0, err
	}
	// Under this lock no receiver sees an entry before its record is written.
	x := q.index
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, body := range bodies {
		ref := [...]msgstore.Ref{{Owner: owner, Seq: x.order.Next()}}
		x.order.Append(entryAt(w.Append(kindMessage, ref[:], body)))
	}
	x.countUnsaved()
	return w.Flush()
}

// Receive waits for the oldest message that no other call has taken, until ctx ends.
// After an error that matches ErrLost, the next call goes on with the next message.
func (q *Queue) Receive(ctx context.Context) (Message, error) {
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	for {
		if m, found, err := q.take(); found || err != nil {
			return m, err
		}
		select {
		case <-q.arrived:
		case <-q.closing:
		case <-q.store.Failed():
		case <-ctx.Done():
			return Message{}, ctx.Err()
		}
	}
}

func (q *Queue) take() (m Message, found bool, err error) {
	if err := q.enter(); err != nil {
		return m, false, err
	}
	defer q.open.RUnlock()
	var item qindex.Item
	found, err = q.index.take(&item)
	if q.Len() > 0 {
		q.wake()
	}
	if errors.Is(err, ErrLost) {
		q.store.EditIndex((*msgstore.Writer).Touch) // so that a checkpoint notes that it was reported
	}
	if !found || err != nil {
		return m, false, err
	}
	err = q.store.View(func(r *msgstore.Reader) error {
		record, err := r.Read(locationOf(&item.Entry))
		if err == nil {
			m = Message{ID: item.Seq, Body: bytes.Clone(record.Payload), Redelivered: item.Redelivered}
		}
		return err
	})
	if _, damaged := errors.AsType[*msgstore.DamageError](err); damaged {
		// This is not logged, so a crash before the caller has heard of it brings the error again.
		q.store.EditIndex(func(w *msgstore.Writer) { _ = q.index.settle(w, item.Seq) }) // this call has taken it
		return m, false, fmt.Errorf("message %d is %w: %w", item.Seq, ErrLost, err)
	}
	if err != nil {
		_ = q.index.requeue(false, item.Seq) // this call has taken it
		q.wake()
	}
	return m, err == nil, err
}

// Ack removes messages that were received. It waits for no sync, so a power loss may bring
// them back, and it needs no room on the disk. If any of them is not out with a receiver, it changes nothing.
func (q *Queue) Ack(ids ...uint64) error {
	if err := q.enter(); err != nil {
		return err
	}
	defer q.open.RUnlock()
	if len(ids) == 0 {
		return nil
	}
	payload := varint.Append(nil, ids...)
	w := q.store.Lock()
	defer w.Unlock()
	// Without room for the record, the next checkpoint makes the change durable.
	unlogged := w.ReserveVital(msgstore.RecordSize(len(payload), 0))
	if unlogged != nil && !disk.IsFull(unlogged) {
		return unlogged
	}
	if err := q.index.settle(w, ids...); err != nil || unlogged != nil {
		return err
	}
	w.Append(kindAck, nil, payload)
	_, err := w.Flush()
	return err
}

// Requeue puts messages that were received back in their places, ahead of all that were
// not. If any of them is not out with a receiver, it changes nothing.
func (q *Queue) Requeue(ids ...uint64) error {
	if err := q.enter(); err != nil {
		return err
	}
	defer q.open.RUnlock()
	defer q.wake()
	return q.index.requeue(true, ids...)
}

// Len counts the messages that wait for Receive, with any whose loss it has yet to report.
func (q *Queue) Len() int {
	q.index.mu.Lock()
	defer q.index.mu.Unlock()
	return int(q.index.order.Ready().Count) + int(q.index.lost)
}
