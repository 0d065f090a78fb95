package meta

import (
	"errors"
	"os"
)

// Backup returns a definitions file with what is durable in l now, less the
// objects that omit picks. The file is that of a node that runs alone, even if
// l has joined a cluster. It is built at draft, which is removed again.
func Backup(l Log, draft string, omit func(Object) bool) (file []byte, err error) {
	var m mark
	var entries []*entry
	l.View(func(s *State) { m, entries = s.mark, s.entries() })
	// A replica that was loaded takes all its entries for durable, so they are judged anew.
	kept := newState()
	var records []record
	for _, e := range entries {
		o := e.object
		if durable, err := kept.admit(o); err != nil || !durable || omit(o) {
			continue
		}
		if q, ok := o.(Queue); ok && m.joined {
			q.Home, q.Members = "", nil
			o = q
		}
		e = &entry{serial: e.serial, object: o, durable: true}
		kept.link(e)
		records = append(records, record{e.serial, e.encoded()})
	}

	defer func() { _ = os.Remove(draft) }() // or else the next backup does
	db, err := openDraft(draft)
	if err != nil {
		return nil, inFile(draft, err)
	}
	db.NoSync = true
	if err = db.Update(initialize); err == nil {
		err = (&boltStore{db: db}).write(records, mark{counters: counters{lastQueueID: m.lastQueueID}})
	}
	if err = errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(draft)
}
