package transport

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A frame is a big-endian length and that many bytes: the kind, then the
// payload. A length of 0 is a keep-alive.
const (
	lengthSize = 4
	maxPayload = 768 << 20

	chunkSize = 256 << 10
	// leastLent is the size from which a copy costs more than ending a chunk early.
	leastLent = chunkSize / 4
	// AwaitRoom blocks while more than queueWatermark is queued, and more than maxQueue fails the pipe.
	queueWatermark = 4 << 20
	maxQueue       = 1 << 30

	keepAliveAfter = 500 * time.Millisecond
	// flushLimit is how long CloseAfterSend waits.
	flushLimit = time.Second
)

var errBacklog = fmt.Errorf("the peer is more than %d MiB behind", maxQueue>>20)

// chunk is a piece of the send queue, and one write.
type chunk struct {
	data []byte
	// lent data is not the pool's, and is neither added to nor used again.
	lent bool
}

func (c *chunk) isClosed() bool { return c.lent || len(c.data) == chunkSize }

var chunks = sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, chunkSize)} }}

// Pipe carries framed messages both ways over one connection, which it owns.
type Pipe struct {
	conn    net.Conn
	peer    Hello
	wake    chan struct{}
	done    chan struct{}
	stopped chan struct{} // closed when the writer has returned
	closed  atomic.Bool   // by our side, so that frames already read are dropped too

	mu       sync.Mutex
	room     sync.Cond
	queue    []*chunk
	queued   int   // bytes, with those that the writer has taken
	flushing bool  // CloseAfterSend was called
	err      error // why the pipe ended; it never changes once done is closed

	in inbox
}

// NewPipe starts a pipe on conn. The caller must close the pipe.
func NewPipe(conn net.Conn) *Pipe {
	p := &Pipe{conn: conn, wake: make(chan struct{}, 1), done: make(chan struct{}), stopped: make(chan struct{})}
	p.room.L = &p.mu
	go p.write()
	return p
}

// Send queues a copy of the parts as one message. It never blocks, may be called
// from any goroutine, and does nothing once the pipe is closed. A message over
// 768 MiB or a queue over 1 GiB fails the pipe.
func (p *Pipe) Send(kind uint8, parts ...[]byte) { p.send(kind, parts, nil) }

// SendShared is Send for a message that ends in bytes which never change, and so need no copy.
func (p *Pipe) SendShared(kind uint8, head, shared []byte) {
	if len(shared) < leastLent {
		p.Send(kind, head, shared)
	} else {
		p.send(kind, [][]byte{head}, shared)
	}
}

func (p *Pipe) send(kind uint8, parts [][]byte, lent []byte) {
	size := len(lent)
	for _, part := range parts {
		size += len(part)
	}
	if size > maxPayload {
		p.fail(oversized(uint64(size)))
		return
	}
	var head [lengthSize + 1]byte
	binary.BigEndian.PutUint32(head[:], uint32(1+size))
	head[lengthSize] = kind

	p.mu.Lock()
	if p.err != nil || p.flushing {
		p.mu.Unlock()
		return
	}
	p.queued += len(head) + size
	if p.queued > maxQueue {
		p.endLocked(errBacklog)
		p.mu.Unlock()
		_ = p.conn.Close()
		return
	}
	first := len(p.queue) == 0
	p.enqueue(head[:])
	for _, part := range parts {
		p.enqueue(part)
	}
	if len(lent) > 0 {
		p.trimLast()
	}
	for piece := range slices.Chunk(lent, chunkSize) {
		p.queue = append(p.queue, &chunk{data: piece, lent: true})
	}
	p.mu.Unlock()
	if first {
		p.wakeWriter()
	}
}

func oversized(size uint64) error {
	return fmt.Errorf("a message of %d bytes is over the limit of %d MiB", size, maxPayload>>20)
}

// trimLast gives back the room of a chunk that is ending mostly empty, since only
// its data counts against the queue's bounds. It needs mu.
func (p *Pipe) trimLast() {
	last := p.queue[len(p.queue)-1]
	if last.lent || len(last.data) > chunkSize/2 {
		return
	}
	p.queue[len(p.queue)-1] = &chunk{data: slices.Clone(last.data), lent: true}
	last.data = last.data[:0]
	chunks.Put(last)
}

// enqueue copies data to the end of the queue. It needs mu.
func (p *Pipe) enqueue(data []byte) {
	for len(data) > 0 {
		if len(p.queue) == 0 || p.queue[len(p.queue)-1].isClosed() {
			p.queue = append(p.queue, chunks.Get().(*chunk))
		}
		c := p.queue[len(p.queue)-1]
		n := min(len(data), chunkSize-len(c.data))
		c.data = append(c.data, data[:n]...)
		data = data[n:]
	}
}

func (p *Pipe) wakeWriter() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Queued returns the bytes that were sent and that the connection has yet to take.
func (p *Pipe) Queued() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queued
}

// AwaitRoom blocks while more than 4 MiB are queued. It returns the cause if the
// pipe has ended.
func (p *Pipe) AwaitRoom() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.err == nil && p.queued > queueWatermark {
		p.room.Wait()
	}
	return p.err
}

// Done is closed once the pipe has failed or been closed.
func (p *Pipe) Done() <-chan struct{} { return p.done }

// Close drops what is queued, closes the connection and waits for the writer.
func (p *Pipe) Close() {
	p.fail(net.ErrClosed)
	p.closed.Store(true)
	<-p.stopped
}

// CloseAfterSend gives what is queued up to a second to reach the peer, and closes.
func (p *Pipe) CloseAfterSend() {
	p.mu.Lock()
	p.flushing = true
	p.mu.Unlock()
	p.wakeWriter()
	limit := time.NewTimer(flushLimit)
	defer limit.Stop()
	select {
	case <-p.stopped:
	case <-limit.C:
	}
	p.Close()
}

// fail ends the pipe and closes its connection.
func (p *Pipe) fail(err error) {
	p.end(err)
	_ = p.conn.Close()
}

// end stops the sending and wakes all who wait, but leaves the connection open.
func (p *Pipe) end(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endLocked(err)
}

func (p *Pipe) endLocked(err error) {
	if p.err == nil {
		p.err = err
		p.queue = nil
		close(p.done)
		p.room.Broadcast()
	}
}

// cause returns why the pipe ended, or nil.
func (p *Pipe) cause() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

// write is the writer's goroutine. It sends a keep-alive whenever it has been idle for a while.
func (p *Pipe) write() {
	defer close(p.stopped)
	quiet := time.NewTimer(keepAliveAfter)
	defer quiet.Stop()
	keepAlive := make([]byte, lengthSize)
	var batch []*chunk
	for {
		var err error
		select {
		case <-p.done:
			return
		case <-quiet.C:
			_, err = p.conn.Write(keepAlive)
		case <-p.wake:
			p.mu.Lock()
			spare := batch[:0]
			batch = p.queue
			p.queue = spare
			last := p.flushing
			p.mu.Unlock()
			err = p.writeBatch(batch)
			if err == nil && last {
				p.linger()
				return
			}
		}
		if err != nil {
			p.fail(err)
			return
		}
		quiet.Reset(keepAliveAfter)
	}
}

func (p *Pipe) writeBatch(batch []*chunk) error {
	for i, c := range batch {
		if err := p.writeChunk(c.data, i+1 < len(batch)); err != nil {
			return err
		}
		p.mu.Lock()
		p.queued -= len(c.data)
		if p.queued <= queueWatermark {
			p.room.Broadcast()
		}
		p.mu.Unlock()
		batch[i] = nil
		if !c.lent {
			c.data = c.data[:0]
			chunks.Put(c)
		}
	}
	return nil
}

// writeChunk lets a short chunk share a system call with the next, if more follow.
func (p *Pipe) writeChunk(data []byte, more bool) (err error) {
	if corking, ok := p.conn.(corker); ok && more {
		_, err = corking.WriteMore(data)
	} else {
		_, err = p.conn.Write(data)
	}
	return err
}

// corker is a connection that can keep the end of a write for a Write that follows at once.
type corker interface {
	WriteMore(p []byte) (int, error)
}

// linger waits for the peer to close first. Closing a socket that has unread
// bytes resets it, and a reset discards what is still on its way out.
func (p *Pipe) linger() {
	p.end(net.ErrClosed)
	if half, ok := p.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = p.conn.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, p.conn)
	}
}
