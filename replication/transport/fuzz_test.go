package transport

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"time"
)

// recording is a connection that plays bytes back, and discards what is written.
type recording struct {
	net.Conn
	in io.Reader
}

func (r recording) Read(p []byte) (int, error)     { return r.in.Read(p) }
func (recording) Write(p []byte) (int, error)      { return len(p), nil }
func (recording) SetReadDeadline(time.Time) error  { return nil }
func (recording) SetWriteDeadline(time.Time) error { return nil }
func (recording) Close() error                     { return nil }

// FuzzPeerStream reads a greeting and then frames, which must be just the whole
// ones in the stream, however it is cut into reads.
func FuzzPeerStream(f *testing.F) {
	var hello bytes.Buffer
	is(f, writeGreeting(&hello, greeting{1, Hello{"queues", "c", "n1", 1, 2, "0.2.0", 3}, &RefusedError{"no"}}), nil)
	frames := []byte{0, 0, 0, 1, 7, 0, 0, 0, 0, 0, 0, 0, 3, 8, 'h', 'i', 0, 9, 0, 0, 1}
	f.Add(hello.Bytes(), frames, true)
	f.Add([]byte{0, 2, '{', '}'}, frames, false)
	f.Fuzz(func(t *testing.T, hello, frames []byte, trickle bool) {
		in := bytes.NewReader(hello)
		if _, err := readGreeting(in); err == nil && len(hello)-in.Len() != 2+int(binary.BigEndian.Uint16(hello)) {
			t.Fatal("the greeting was not read to just its end")
		}
		conn := recording{in: bytes.NewReader(frames)}
		if trickle {
			conn.in = iotest.OneByteReader(conn.in)
		}
		p := pipeOn(t, conn)
		for rest := frames; len(rest) >= lengthSize; {
			size := uint64(binary.BigEndian.Uint32(rest))
			if rest = rest[lengthSize:]; size > uint64(len(rest)) {
				break
			} else if size == 0 {
				continue
			}
			if kind, payload, err := p.Receive(); err != nil || kind != rest[0] || !bytes.Equal(payload, rest[1:size]) {
				t.Fatalf("frame %x was received as %d, %x, %v", rest[:size], kind, payload, err)
			}
			rest = rest[size:]
		}
		if _, _, err := p.Receive(); err == nil || len(p.in.buf) > chunkSize+2*len(frames) {
			t.Fatalf("the stream ended with %v and a buffer of %d bytes", err, len(p.in.buf))
		}
	})
}
