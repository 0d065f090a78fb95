// Package raftlog is one Raft group's log, as plain data. It does no I/O: the
// ledger stores it, and replay and repair rebuild it from what was stored.
//
// An entry is a command for a [Machine], and the bodies of any number of
// messages. A body is written once, as a record of its own, and the entry keeps
// only where it is. Bodies are numbered by their place among all bodies in the
// log, so a message has the same sequence number on every replica.
//
// An entry leaves the Log when it is applied, and its bodies pass to the Machine.
// So the log pins nothing, and a replica that is far behind gets a snapshot.
//
// The package has no goroutines and no locks.
package raftlog

import "github.com/siltmq/siltmq/qindex"

// ControlGroup is the id of the log whose entries are stored whole. They have
// no command and no bodies, since the state that they change is kept outside the store.
const ControlGroup = 0

// Stored is an entry that is in the log and not yet applied.
type Stored struct {
	// Entry's Data is cut down to its command, if it has one.
	Entry
	// FirstSeq is the sequence number of the first of Bodies, or of whichever body comes next.
	FirstSeq uint64
	// Bodies has a zero Addr for one whose record is lost.
	Bodies []qindex.Entry
	// reserved is what its command takes of the numbers after those.
	reserved uint64
}

// EndSeq follows the entry's bodies, and the numbers that it reserves.
func (s *Stored) EndSeq() uint64 { return s.FirstSeq + uint64(len(s.Bodies)) + s.reserved }

// Machine is the state that a log's commands change. It must depend on nothing
// but the entries, so that all replicas agree.
type Machine interface {
	// Apply takes a committed entry and its command, which is nil if it has none. After an
	// error it is given the same again. The Receipt is zero unless a request was answered.
	Apply(entry *Stored, command []byte) (Receipt, error)
}

// Log is a replica's Raft state and its unapplied entries.
type Log struct {
	// Group is the id of the Raft group.
	Group    uint64
	Progress Progress
	// NextSeq follows the bodies of the applied entries.
	NextSeq uint64
	// Unapplied is in order of Index. It has gaps only where a repair finds records lost.
	Unapplied []Stored
}

// LastIndex returns that of the last entry, applied or not.
func (l *Log) LastIndex() uint64 {
	if n := len(l.Unapplied); n > 0 {
		return l.Unapplied[n-1].Index
	}
	return l.Progress.Applied
}

// TailSeq follows the bodies of all entries.
func (l *Log) TailSeq() uint64 {
	if n := len(l.Unapplied); n > 0 {
		return l.Unapplied[n-1].EndSeq()
	}
	return l.NextSeq
}

// Append adds an entry, whose Data is cut down to its command, at the end.
func (l *Log) Append(e Entry, bodies []qindex.Entry) {
	stored := Stored{Entry: e, FirstSeq: l.TailSeq(), Bodies: bodies}
	if e.HasCommand(l.Group) {
		stored.reserved, _ = CutReservation(e.Data)
	}
	l.Unapplied = append(l.Unapplied, stored)
}

// Truncate drops the unapplied entries from index on, and passes their bodies to release.
func (l *Log) Truncate(index uint64, release func([]qindex.Entry)) {
	for last := len(l.Unapplied) - 1; last >= 0 && l.Unapplied[last].Index >= index; last-- {
		release(l.Unapplied[last].Bodies)
		l.Unapplied[last] = Stored{}
		l.Unapplied = l.Unapplied[:last]
	}
}

// Apply gives m the entries up to index, and passes on the receipts. It stops at
// an error, and a later call goes on with the entry that caused it.
func (l *Log) Apply(index uint64, m Machine, answer func(Receipt)) error {
	for len(l.Unapplied) > 0 && l.Unapplied[0].Index <= index {
		next := &l.Unapplied[0]
		var command []byte
		if next.HasCommand(l.Group) {
			command = next.Data
		}
		receipt, err := m.Apply(next, command)
		if err != nil {
			return err
		}
		if receipt.Seq != 0 {
			answer(receipt)
		}
		l.NextSeq = next.EndSeq()
		l.Progress.Applied = next.Index
		l.Progress.AppliedTerm = next.Term
		l.Progress.Commit = max(l.Progress.Commit, next.Index)
		*next = Stored{}
		l.Unapplied = l.Unapplied[1:]
	}
	return nil
}

// Find returns the unapplied body with a sequence number, or nil, and the place of its entry in Unapplied.
func (l *Log) Find(seq uint64) (at int, body *qindex.Entry) {
	for i := range l.Unapplied {
		if s := &l.Unapplied[i]; seq-s.FirstSeq < uint64(len(s.Bodies)) {
			return i, &s.Bodies[seq-s.FirstSeq]
		}
	}
	return 0, nil
}

// Bodies yields the unapplied bodies that have a record, in order, with their sequence numbers.
func (l *Log) Bodies(yield func(seq uint64, body qindex.Entry) bool) {
	for i := range l.Unapplied {
		s := &l.Unapplied[i]
		for n, body := range s.Bodies {
			if body.Addr != 0 && !yield(s.FirstSeq+uint64(n), body) {
				return
			}
		}
	}
}
