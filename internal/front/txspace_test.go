package front

import (
	"bytes"
	"strings"
	"testing"
)

func TestATransactionKeepsBodiesInMemoryThenOnDiskAndNeverWaits(t *testing.T) {
	type test struct {
		memoryLeft, diskRoom int64
		spilled              int
		err                  any
	}
	const size = 100_000
	forEach(t, map[string]test{
		"plenty":                {memoryLeft: 16 << 20, diskRoom: 1 << 30},
		"half is used":          {memoryLeft: 8<<20 + size, diskRoom: 1 << 30, spilled: 2},
		"and with no disk left": {memoryLeft: 8 << 20},
		"neither":               {err: clientsFullText + ", and the node is low on disk"},
	}, func(r *rig, c test) {
		defer leave(r.server.Memory.Clients, c.memoryLeft)()
		r.diskRoom.Store(c.diskRoom)
		tx := r.conn.NewTxSpace()
		defer tx.Release()
		body := func(message int) []byte { return bytes.Repeat([]byte{byte(message)}, size) }
		kept := make([][]byte, 3)
		for i := range kept {
			var err error
			kept[i], err = tx.Keep(i, body(i))
			r.is(err, c.err)
		}
		r.is(r.conn.transactions, 1)
		r.is(tx.SpilledBytes(), c.spilled*size)
		r.is(tx.Load(func(message int, body []byte) { kept[message] = body }), nil)
		r.is(r.server.Spill.Bytes(), 0)
		for i := range kept {
			r.is(bytes.Equal(kept[i], body(i)), c.err == nil)
		}
	})
}

func TestWhatCannotBeSpilledMayPassTheAllowanceOnlyAlone(t *testing.T) {
	type test struct {
		others, charge int64
		err            any
	}
	forEach(t, map[string]test{
		"within it":           {others: 8 << 20, charge: 8 << 20},
		"its own small part":  {others: 16 << 20, charge: ownBytes},
		"beside others":       {others: 8 << 20, charge: 9 << 20, err: clientsFullText},
		"nearly alone":        {others: 1 << 20, charge: 40 << 20},
		"more than one write": {charge: 50 << 20, err: clientsFullText},
	}, func(r *rig, c test) {
		clients := r.server.Memory.Clients
		defer leave(clients, clients.Limit()-c.others)()
		tx := r.conn.NewTxSpace()
		defer tx.Release()
		r.is(tx.Charge(c.charge), c.err)
	})
}

func TestACommitMustFitInOneWriteWithWhatIsKept(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := r.conn.NewTxSpace()
		defer tx.Release()
		r.is(tx.Charge(10), nil)
		largest := r.server.Memory.Writes.Largest()
		r.is(tx.CheckCommit(largest-10), nil)
		r.is(strings.HasPrefix(tx.CheckCommit(largest-9).Error(), "the transaction is too large: "), true)
	})
}
