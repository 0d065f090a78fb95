package meta

import (
	"errors"
	"sync"
)

// queueIDBlock is how many queue ids one write reserves.
const queueIDBlock = 4096

// ErrClosed reports a use of a closed Log.
var ErrClosed = errors.New("definitions are closed")

// Log puts commands in one order and keeps the durable part of their outcome.
// Its methods are safe for concurrent use.
type Log interface {
	// Start reports all that exists to apply, as creations, and from then on every
	// change. Calls of apply never overlap. It may call View, which already shows
	// the changes it was given, but nothing that changes or closes the Log.
	Start(apply func([]Change)) error
	// Submit runs the commands in order, and returns a Result for each once their
	// changes are durable and applied. A command that is refused does not stop the
	// others. An error means that none of them took effect.
	Submit(cmds ...Command) ([]Result, error)
	// View calls read with the current state, which is valid until read returns.
	// Changes wait meanwhile, so read must not call the Log.
	View(read func(*State))
	// Close waits for the change in progress and refuses later ones.
	Close() error
}

// store keeps encoded objects by serial.
type store interface {
	// write stores all of the records and the mark, durably, or nothing.
	write(records []record, m mark) error
	close() error
}

// record is an encoded object, or with none, its deletion.
type record struct {
	serial uint64
	object []byte
}

// localLog is the Replica that one node keeps.
type localLog struct {
	writing  sync.Mutex // held from running a command until it is applied
	store    store
	reserved uint64
	apply    func([]Change)
	closed   bool

	waitingMu sync.Mutex
	waiting   []*submission // at most one for each goroutine in Submit
	leading   bool

	stateMu sync.RWMutex
	state   *State
}

type submission struct {
	commands []Command
	results  []Result
	err      error
	// leads tells a waiting submitter to lead (true), or that it was served.
	leads chan bool
}

// newLocalLog takes a state as loaded, whose lastQueueID is the stored reservation.
func newLocalLog(st store, state *State) *localLog {
	return &localLog{store: st, state: state, reserved: state.lastQueueID}
}

func (l *localLog) Start(apply func([]Change)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed {
		return ErrClosed
	}
	if l.apply != nil {
		return errors.New("definitions are already started")
	}
	l.apply = apply
	if changes := l.state.creations(); len(changes) > 0 {
		apply(changes)
	}
	return nil
}

func (l *localLog) View(read func(*State)) {
	l.stateMu.RLock()
	defer l.stateMu.RUnlock()
	read(l.state)
}

func (l *localLog) Close() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	return l.store.close()
}

func (l *localLog) Submit(cmds ...Command) ([]Result, error) {
	sub := &submission{
		commands: make([]Command, len(cmds)),
		results:  make([]Result, len(cmds)),
		leads:    make(chan bool, 1),
	}
	for i, c := range cmds {
		sub.commands[i], sub.results[i].Err = c.prepare()
	}

	l.waitingMu.Lock()
	l.waiting = append(l.waiting, sub)
	first := !l.leading
	l.leading = true
	l.waitingMu.Unlock()
	if first || <-sub.leads {
		l.lead()
	}
	if sub.err != nil {
		return nil, sub.err
	}
	return sub.results, nil
}

// lead commits all waiting submissions, the first of which is the caller's, with
// one write, and passes the lead to one that arrived meanwhile.
func (l *localLog) lead() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.waitingMu.Lock()
	batch := l.waiting
	l.waiting = nil
	l.waitingMu.Unlock()

	if err := l.commit(batch); err != nil {
		batch[0].err = err
		if len(batch) > 1 {
			// Those that need no disk, or less of it, must not fail with the rest.
			for i, sub := range batch {
				sub.err = l.commit(batch[i : i+1])
			}
		}
	}
	for _, sub := range batch[1:] {
		sub.leads <- false
	}

	l.waitingMu.Lock()
	defer l.waitingMu.Unlock()
	l.leading = len(l.waiting) > 0
	if l.leading {
		l.waiting[0].leads <- true
	}
}

func (l *localLog) commit(batch []*submission) error {
	if l.closed {
		return ErrClosed
	}
	if l.state.joined {
		return errJoined
	}
	l.stateMu.Lock()
	t := l.state.begin()
	for _, sub := range batch {
		t.runBatch(sub.commands, sub.results)
	}
	return l.finish(t, l.state.lastQueueID > l.reserved || t.durable())
}

// finish stores and reports a transition. It releases stateMu, which the caller
// has held since the transition began.
func (l *localLog) finish(t *transition, needsWrite bool) error {
	if needsWrite {
		// Readers keep the old state during the write, so they neither wait for
		// the disk nor see what may yet fail.
		t.undo()
	}
	l.stateMu.Unlock()

	if needsWrite {
		if err := l.write(t); err != nil {
			return err
		}
		l.stateMu.Lock()
		t.redo()
		l.stateMu.Unlock()
	}
	if l.apply != nil && len(t.steps) > 0 {
		l.apply(t.changes())
	}
	return nil
}

func (l *localLog) write(t *transition) error {
	m := t.after
	m.lineage.LastQueueID = m.lastQueueID
	if !m.joined {
		// Transient queues take ids without a write, so a block is set aside.
		m.counters = counters{lastQueueID: (m.lastQueueID + queueIDBlock - 1) / queueIDBlock * queueIDBlock}
	}
	if err := l.store.write(t.records(), m); err != nil {
		return err
	}
	l.reserved = m.lastQueueID
	return nil
}
