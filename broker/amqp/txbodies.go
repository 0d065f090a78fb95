package amqp

import (
	"github.com/siltmq/siltmq/internal/base/budget"
)

const (
	// spillStep is by how much a transaction's file grows at least.
	spillStep = 1 << 20
	// minSpilled is the least body that is worth a place in the file.
	minSpilled = 128
)

// spilledBodies holds the bodies of a transaction that did not fit in memory.
type spilledBodies struct {
	file *budget.SpillFile // nil until the first
	size int64
	// bodies are in the order of the file.
	bodies []spilledBody
}

type spilledBody struct {
	// message is its place in the transaction.
	message, size int
}

func (s *spilledBodies) add(spill *budget.Spill, message int, body []byte) (err error) {
	end := s.size + int64(len(body))
	room := (end/spillStep + 1) * spillStep
	if s.file == nil {
		s.file, err = spill.Create(room, true)
	} else {
		err = s.file.Extend(room)
	}
	if err != nil {
		return err
	}
	if _, err := s.file.WriteAt(body, s.size); err != nil {
		return err
	}
	s.size = end
	s.bodies = append(s.bodies, spilledBody{message: message, size: len(body)})
	return nil
}

// load reads each body back, and passes it to found.
func (s *spilledBodies) load(found func(message int, body []byte)) error {
	var offset int64
	for _, spilled := range s.bodies {
		body := make([]byte, spilled.size)
		if _, err := s.file.ReadAt(body, offset); err != nil {
			return err
		}
		offset += int64(len(body))
		found(spilled.message, body)
	}
	return nil
}

func (s *spilledBodies) discard() {
	if s.file != nil {
		s.file.Discard()
	}
	*s = spilledBodies{}
}
