package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	silenceLimit = 3 * time.Second
	// recheckAfter is how long one more read waits after a time-out, which may only mean that this process was paused.
	recheckAfter = 100 * time.Millisecond
	// keepLarge is how long a grown buffer outlives the last frame that needed it.
	keepLarge = time.Second
)

var errSilent = fmt.Errorf("the peer has been silent for %v", silenceLimit)

// inbox holds what was read and not yet returned, in buf[start:end].
type inbox struct {
	buf        []byte
	start, end int
	lastLarge  time.Time
}

// next skips keep-alives, and returns how many bytes the next frame is known to
// take with its length.
func (in *inbox) next() uint64 {
	for ; in.end-in.start >= lengthSize; in.start += lengthSize {
		if n := binary.BigEndian.Uint32(in.buf[in.start:]); n > 0 {
			return lengthSize + uint64(n)
		}
	}
	return lengthSize
}

// makeRoom prepares for reading more of a frame of need bytes.
func (in *inbox) makeRoom(need int) {
	buffered := in.end - in.start
	size := max(len(in.buf), chunkSize)
	switch {
	case need > chunkSize:
		in.lastLarge = time.Now()
		if buffered == size {
			size = min(2*size, need+chunkSize)
		}
	case size > chunkSize && time.Since(in.lastLarge) > keepLarge:
		size = chunkSize
	}
	unread := in.buf[in.start:in.end]
	if size != len(in.buf) {
		in.buf = make([]byte, size)
	} else if in.start == 0 {
		return
	}
	in.start = 0
	in.end = copy(in.buf, unread)
}

// Receive returns the next message, whose payload is valid until the next call.
// It is for one goroutine. An error, such as waiting 3 s without a byte, ends the pipe.
func (p *Pipe) Receive() (kind uint8, payload []byte, err error) {
	in := &p.in
	for {
		need := in.next()
		if need <= uint64(in.end-in.start) && !p.closed.Load() {
			frame := in.buf[in.start+lengthSize : in.start+int(need)]
			in.start += int(need)
			return frame[0], frame[1:len(frame):len(frame)], nil
		}
		if err := p.cause(); err != nil {
			return 0, nil, err
		}
		if need > lengthSize+1+maxPayload {
			p.fail(oversized(need - lengthSize - 1))
		} else if err := p.fill(int(need)); err != nil {
			p.fail(err)
		}
	}
}

// fill reads once more, towards a frame of need bytes.
func (p *Pipe) fill(need int) error {
	in := &p.in
	in.makeRoom(need)
	for _, timeout := range [...]time.Duration{silenceLimit, recheckAfter} {
		_ = p.conn.SetReadDeadline(time.Now().Add(timeout)) // if this fails, so does Read
		n, err := p.conn.Read(in.buf[in.end:])
		if ended := p.cause(); errors.Is(ended, net.ErrClosed) {
			return ended // a lingering writer may have taken the bytes before these
		}
		in.end += n
		switch {
		case n > 0:
			return nil
		case errors.Is(err, io.EOF) && in.end > in.start:
			return io.ErrUnexpectedEOF
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		}
	}
	return errSilent
}
