package clusterbackup

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/backupset"
	"github.com/siltmq/siltmq/msgstore"
)

// busyWait lets the checkpoint of a try that was given up come to its end.
const busyWait = 5 * time.Second

// part is one member's side of a cut, and its store's msgstore.Rendezvous. It answers
// each step and waits for the next, and after a failure it waits for nothing more.
type part struct {
	conn        net.Conn
	definitions meta.Replica
	err         error
	captured    capture
	// capturing is waited for once the Writer is free.
	capturing sync.WaitGroup
	// sending says that the coordinator now expects pieces.
	sending bool
}

// capture is the definitions as of the cut.
type capture struct {
	index  uint64
	encode func() []byte
}

// sendPart follows an order for a backup, up to the last reply.
func (s *Service) sendPart(conn net.Conn, request backup.Request) error {
	select {
	case s.copying <- struct{}{}:
		defer func() { <-s.copying }()
	case <-time.After(busyWait):
		return msgstore.ErrBackupRunning
	}
	stream := pieceWriter{to: patient{conn}}
	to, err := backup.NewSender(stream, request)
	if err != nil {
		return err
	}
	p := &part{conn: conn, definitions: s.config.Definitions}
	defer p.capturing.Wait()
	err = s.config.Send(to, p, p.startSending)
	if !p.sending {
		return err
	}
	return errors.Join(err, to.End(err), backupset.WritePiece(stream.to, 0, nil))
}

// answerAndAwait ends one step, and returns the order for the next.
func (p *part) answerAndAwait(r reply) (next order) {
	if p.err == nil {
		p.err = backupset.WriteMessage(p.conn, r)
	}
	if p.err == nil {
		p.err = backupset.ReadMessage(p.conn, &next)
	}
	return next
}

func (p *part) allow(limit time.Duration) {
	if p.err == nil {
		p.err = p.conn.SetDeadline(time.Now().Add(limit))
	}
}

// Ready implements msgstore.Rendezvous, and ends step 1.
func (p *part) Ready() {
	p.allow(readyLimit)
	p.answerAndAwait(reply{})
}

// Held implements msgstore.Rendezvous. It lasts from step 2 until the release.
func (p *part) Held() {
	p.allow(holdLimit)
	overdue := time.After(holdLimit)
	p.answerAndAwait(reply{})
	if p.err != nil {
		return
	}
	// The limit must hold even if the definitions are vast, or their lock waits for the Writer.
	done := make(chan capture, 1)
	p.capturing.Go(func() {
		index, encode := meta.Capture(p.definitions)
		done <- capture{index: index, encode: encode}
	})
	select {
	case p.captured = <-done:
	case <-overdue:
		p.err = errors.New("its definitions could not be read")
	}
	p.answerAndAwait(reply{Index: p.captured.index})
	if p.err == nil {
		p.err = backupset.WriteMessage(p.conn, reply{})
	}
}

// startSending takes step 5, and returns the definitions that were captured.
func (p *part) startSending() (meta.Log, error) {
	if p.err != nil {
		return nil, fmt.Errorf("it gave up waiting: %w", p.err)
	}
	var last order
	if err := backupset.ReadMessage(patient{p.conn}, &last); err != nil {
		return nil, err
	}
	snapshot := p.captured.encode()
	definitions := meta.NewMemory()
	if err := definitions.Restore(p.captured.index, snapshot); err != nil {
		return nil, err
	}
	var r reply
	if last.Definitions {
		r.Definitions = snapshot
	}
	p.sending = true
	return definitions, backupset.WriteMessage(patient{p.conn}, r)
}

// pieceWriter sends each write as one piece. A backup.Sender writes no more than fits.
type pieceWriter struct{ to io.Writer }

func (w pieceWriter) Write(data []byte) (int, error) {
	if len(data) == 0 { // an empty piece would end the stream
		return 0, nil
	}
	if err := backupset.WritePiece(w.to, 0, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
