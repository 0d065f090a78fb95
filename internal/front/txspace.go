package front

import (
	"bytes"

	"github.com/siltmq/siltmq/internal/base/budget"
)

const (
	// spillStep is by how much a transaction's file grows at least.
	spillStep = 1 << 20
	// minSpilled is the least body that is worth a place in the file.
	minSpilled = 128
)

// TxSpace is the memory and the file in which an open transaction keeps its
// messages. It must be released.
//
// It never waits for memory, since it holds some that only its end frees. Bodies
// that do not fit go to the file, and come back for the commit. If there is no
// room for that either, its methods fail at once with a *NoRoomError.
type TxSpace struct {
	conn *Conn
	// begun says that the connection counts it among its transactions.
	begun   bool
	charged int64

	// file is nil until a body is spilled. spilled is in the order of the file.
	file         *budget.SpillFile
	spilled      []spilledBody
	spilledBytes int64
}

type spilledBody struct {
	// message is its place in the transaction.
	message, size int
}

// NewTxSpace returns an empty TxSpace.
func (c *Conn) NewTxSpace() TxSpace { return TxSpace{conn: c} }

func (t *TxSpace) begin() {
	if !t.begun {
		t.begun = true
		t.conn.transactions++
	}
}

// Charge pays for n bytes that describe a message, and so cannot be spilled.
func (t *TxSpace) Charge(n int64) error {
	t.begin()
	if !t.conn.chargeScarce(n) {
		return t.conn.clientsFull(nil)
	}
	t.charged += n
	return nil
}

// Keep copies the body of the transaction's message-th message: to memory while
// that is plentiful, then to the file, and then to whatever memory is left. Half of
// the allowance is left for Charge. It returns the copy, or nil if that is in the file.
func (t *TxSpace) Keep(message int, body []byte) ([]byte, error) {
	t.begin()
	c := t.conn
	size := int64(len(body))
	if !c.chargeWithin(size, c.server.Memory.Clients.Limit()/2) {
		var err error
		if size >= minSpilled {
			err = t.spill(message, body)
			if err == nil {
				return nil, nil
			}
			if !isShortage(err) {
				return nil, &SpillError{Cause: err}
			}
		}
		if !c.chargeScarce(size) {
			return nil, c.clientsFull(err)
		}
	}
	t.charged += size
	return bytes.Clone(body), nil
}

func (t *TxSpace) spill(message int, body []byte) (err error) {
	end := t.spilledBytes + int64(len(body))
	room := (end/spillStep + 1) * spillStep
	if t.file == nil {
		t.file, err = t.conn.server.Spill.Create(room, true)
	} else {
		err = t.file.Extend(room)
	}
	if err != nil {
		return err
	}
	if _, err := t.file.WriteAt(body, t.spilledBytes); err != nil {
		return err
	}
	t.spilledBytes = end
	t.spilled = append(t.spilled, spilledBody{message: message, size: len(body)})
	return nil
}

// SpilledBytes returns the memory that Load takes.
func (t *TxSpace) SpilledBytes() int64 { return t.spilledBytes }

// CheckCommit refuses a transaction whose commit, which takes so much memory on
// top of what is charged here, could never be admitted.
func (t *TxSpace) CheckCommit(memory int64) error {
	return t.conn.checkWrite("the transaction", t.charged+memory)
}

// Load reads each spilled body back, and passes it to found. It then discards the
// file, whose room the log may need. It belongs inside Conn.WhileWriting.
func (t *TxSpace) Load(found func(message int, body []byte)) error {
	var offset int64
	for _, spilled := range t.spilled {
		body := make([]byte, spilled.size)
		if _, err := t.file.ReadAt(body, offset); err != nil {
			return &SpillError{Cause: err}
		}
		offset += int64(len(body))
		found(spilled.message, body)
	}
	t.discardFile()
	return nil
}

func (t *TxSpace) discardFile() {
	if t.file != nil {
		t.file.Discard()
	}
	t.file = nil
	t.spilled = nil
	t.spilledBytes = 0
}

// Release gives back the memory and the file, and leaves t empty.
func (t *TxSpace) Release() {
	if t.begun {
		t.conn.transactions--
	}
	t.conn.refund(t.charged)
	t.discardFile()
	*t = TxSpace{conn: t.conn}
}
