package front

import "github.com/siltmq/siltmq/internal/base/budget"

// minSpare is the smallest message whose memory is worth keeping.
const minSpare = 32 << 10

// spare keeps the memory of a connection's last large message for its next. New
// memory would have to be zeroed, faulted in and collected, which for a stream of
// large messages costs more than receiving them.
//
// Whatever of it no Partial pays for is charged as a read buffer, but never to the
// last half of that allowance. The connection drops it with its large read buffer.
type spare struct {
	allowance *budget.Allowance
	buffer    []byte
}

// take returns an empty buffer with room for size bytes. It must be given back.
func (s *spare) take(size int) []byte {
	if size < minSpare || size > cap(s.buffer) {
		return make([]byte, 0, size)
	}
	buffer := s.buffer
	s.buffer = nil
	s.allowance.Release(int64(size))
	return buffer
}

// giveBack keeps the buffer that take returned for size, if it is the larger and can be paid for.
func (s *spare) giveBack(buffer []byte, size int) {
	s.allowance.Release(int64(cap(buffer) - size))
	if cap(buffer) < minSpare || cap(buffer) <= cap(s.buffer) {
		return
	}
	s.drop()
	if s.allowance.TryCharge(int64(cap(buffer)), s.allowance.Limit()/2) {
		s.buffer = buffer[:0]
	}
}

func (s *spare) drop() {
	s.allowance.Release(int64(cap(s.buffer)))
	s.buffer = nil
}
