package meta

import (
	"fmt"
	"slices"
)

func (e *entry) encoded() []byte {
	encoded, err := encodeObject(e.object)
	if err != nil {
		panic(err) // every object in a state came out of this encoding
	}
	return encoded
}

func (t *transition) durable() bool {
	return slices.ContainsFunc(t.steps, func(s step) bool { return s.subject().durable })
}

// records encodes the steps that are stored: the durable ones, or in a replica all that are logged.
func (t *transition) records() (records []record) {
	for _, s := range t.steps {
		e := s.subject()
		if !e.isLogged() || !e.durable && !t.after.joined {
			continue
		}
		r := record{serial: e.serial}
		if s.in != nil {
			r.object = e.encoded()
		}
		records = append(records, r)
	}
	return records
}

// resume takes over the stored mark, once all records are restored.
func (s *State) resume(m mark) {
	m.lastSerial = max(m.lastSerial, s.lastSerial)
	s.mark = m
}

// restore adds a stored object. Records must come in order of serial.
func (s *State) restore(r record) error {
	o, err := decodeObject(r.object)
	switch o.(type) {
	case blockChange, undoStep: // they are only commands
		err = errMalformed
	}
	if err == nil {
		_, err = s.admit(o)
	}
	if err != nil {
		return fmt.Errorf("object %d: %w", r.serial, err)
	}
	if r.serial <= s.lastSerial || s.find(o) != nil {
		return fmt.Errorf("object %d is repeated or out of order", r.serial)
	}
	s.lastSerial = r.serial
	s.link(&entry{serial: r.serial, object: o, durable: true})
	return nil
}
