package meta

import (
	"errors"
	"fmt"
	"os"
)

// Backup returns a definitions file with what is durable in l now, less the
// objects that omit picks. The file is that of a node that runs alone, even if
// l has joined a cluster. It is built at draft, which is removed again.
func Backup(l Log, draft string, omit func(Object) bool) (file []byte, err error) {
	var m mark
	var entries []*entry
	l.View(func(s *State) {
		m = s.mark
		entries = s.loggedEntries()
	})
	lineage := m.lineage
	lineage.LastQueueID = m.lastQueueID
	if m.joined {
		lineage.Starts = 0 // put in the member's directory, it must count as out of date
	}
	kept := newState()
	for _, e := range entries {
		if !omit(e.object) {
			kept.keepIfDurable(e.serial, e.object)
		}
	}
	return kept.encodeFile(draft, lineage)
}

// Objects lists all that exists, oldest first.
func (s *State) Objects() []Object {
	entries := s.entries()
	objects := make([]Object, len(entries))
	for i, e := range entries {
		objects[i] = e.object
	}
	return objects
}

// Compose is Backup for a list of objects, each after those that it refers to.
// Queues keep their ids, and a vhost gets the standard exchanges.
func Compose(draft string, lineage Lineage, objects []Object) (file []byte, err error) {
	s := newState()
	for _, o := range objects {
		c, err := Put(o).prepare()
		if err != nil {
			return nil, err
		}
		if q, ok := o.(Queue); ok && (q.ID > lineage.LastQueueID || s.queues[q.ID] != nil) {
			return nil, fmt.Errorf("%w: the id of queue %q is taken, or was never given out", ErrInvalid, q.Name)
		}
		s.keepIfDurable(s.lastSerial+1, c.Object)
		if v, ok := o.(VHost); ok {
			for _, x := range standardExchanges(v.Name) {
				s.keepIfDurable(s.lastSerial+1, x)
			}
		}
	}
	return s.encodeFile(draft, lineage)
}

// keepIfDurable adds an object that is new, if a node that runs alone would store it.
func (s *State) keepIfDurable(serial uint64, o Object) {
	if _, isBlock := asBlock(o); isBlock {
		return
	}
	// A replica that was loaded takes all its entries for durable, so they are judged anew.
	if durable, err := s.admit(o); err != nil || !durable || s.find(o) != nil {
		return
	}
	if q, ok := o.(Queue); ok {
		q.Home = ""
		q.Members = nil
		o = q
	}
	s.lastSerial = serial
	s.link(&entry{serial: serial, object: o, durable: true})
}

func (s *State) encodeFile(draft string, lineage Lineage) (file []byte, err error) {
	var records []record
	for _, e := range s.entries() {
		records = append(records, record{serial: e.serial, object: e.encoded()})
	}
	defer func() { _ = os.Remove(draft) }() // or else the next use of the name does
	db, err := openDraft(draft)
	if err != nil {
		return nil, inFile(draft, err)
	}
	db.NoSync = true
	if err = db.Update(initialize); err == nil {
		err = (&boltStore{db: db}).write(records, mark{counters: counters{lastQueueID: lineage.LastQueueID}, lineage: lineage})
	}
	if err = errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(draft)
}
