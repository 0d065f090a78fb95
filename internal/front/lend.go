package front

import "net"

// A large body goes to a TCP socket from where it lies, which is usually a mapped
// file. Frames then holds only what surrounds it, and one writev sends both.
//
// Only the kernel touches such a body, so a page that the disk cannot supply is a
// failed write, which ends the connection. Its message is requeued, and the next
// reader meets the fault when it checks the record. Other transports get a copy:
// TLS makes one anyway, and a pipe would read the mapping on another goroutine,
// where a fault would end the process.

// minLent is the size from which a body's copy costs more than a write of its own.
const minLent = 96 << 10

// minLentPiece keeps a client with a small frame size from costing two vectors for a few bytes.
const minLentPiece = 16 << 10

// loan is a piece of a body that belongs before Frames[at].
type loan struct {
	at    int
	piece []byte
}

// plainTCP returns the TCP socket that takes the bytes of socket as they are, or nil.
func plainTCP(socket net.Conn) *net.TCPConn {
	if wrapper, ok := socket.(interface{ Unwrap() net.Conn }); ok {
		socket = wrapper.Unwrap()
	}
	tcp, _ := socket.(*net.TCPConn)
	return tcp
}

// Lends reports whether a body that is cut into such pieces should be given to Lend.
func (w *Writer) Lends(bodySize, pieceSize int) bool {
	return bodySize >= minLent && pieceSize >= minLentPiece && w.tcp != nil
}

// Lend is like appending piece to Frames, but copies nothing, and may flush. The
// caller must Flush while piece is still valid.
func (w *Writer) Lend(piece []byte) {
	for len(piece) > 0 {
		if len(w.Frames)+w.lentBytes >= maxWrite {
			w.Flush()
		}
		n := min(len(piece), maxWrite-len(w.Frames)-w.lentBytes)
		w.loans = append(w.loans, loan{at: len(w.Frames), piece: piece[:n]})
		w.lentBytes += n
		piece = piece[n:]
	}
}

// flushLoans is Flush for Frames with loans among them.
func (w *Writer) flushLoans() {
	vectors := w.vectors[:0]
	from := 0
	for _, l := range w.loans {
		vectors = append(vectors, w.Frames[from:l.at], l.piece)
		from = l.at
	}
	vectors = append(vectors, w.Frames[from:])
	if !w.failed {
		w.vectors = vectors // WriteTo uses its receiver up, and a local one would be allocated.
		w.writing.Store(true)
		n, err := w.vectors.WriteTo(w.tcp)
		w.wrote(n, err)
	}
	clear(vectors)
	clear(w.loans)
	w.vectors = vectors
	w.loans = w.loans[:0]
	w.lentBytes = 0
	w.Frames = w.Frames[:0]
}
