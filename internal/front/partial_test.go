package front

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

const clientsFullText = "open transactions and half-sent messages have reached the limit of 16777216 bytes, a quarter of the memory watermark"

func noFlush() error { return nil }

func (r *rig) newPartial(size int) *Partial {
	r.Helper()
	p, err := r.conn.NewPartial(size, false, noFlush)
	r.is(err, nil)
	return p
}

// receive begins a message, and gives its space back at once.
func (r *rig) receive(size int, inTransaction bool, flush func() error) error {
	p, err := r.conn.NewPartial(size, inTransaction, flush)
	if err == nil {
		p.Release()
	}
	return err
}

func (r *rig) store([]byte) error {
	r.record("stored")
	return nil
}

func TestAPartialTakesMemoryThenDiskThenTheLastMemory(t *testing.T) {
	const size = 300_000
	type test struct {
		spillAbove, memoryLeft, diskRoom int64
		inFile                           bool
	}
	forEach(t, map[string]test{
		"plenty":                {spillAbove: size, memoryLeft: 16 << 20, diskRoom: 1 << 30},
		"above the threshold":   {spillAbove: size - 1, memoryLeft: 16 << 20, diskRoom: 1 << 30, inFile: true},
		"in the last quarter":   {spillAbove: size, memoryLeft: 4 << 20, diskRoom: 1 << 30, inFile: true},
		"and with no disk left": {spillAbove: size, memoryLeft: 4 << 20},
	}, func(r *rig, c test) {
		r.server.SpillAbove = c.spillAbove
		r.diskRoom.Store(c.diskRoom)
		defer leave(r.server.Memory.Clients, c.memoryLeft)()
		p := r.newPartial(size)
		defer p.Release()
		r.is(r.server.Spill.Bytes() == size, c.inFile)
		r.is(r.server.PartialBytes() == size, !c.inFile)
		message := bytes.Repeat([]byte("abc"), size/3)
		for piece := range slices.Chunk(message, 70_000) {
			r.is(p.Write(piece), nil)
		}
		r.is(p.Missing(), 0)
		r.is(p.Use(true, noFlush, func(content []byte) error {
			r.is(bytes.Equal(content, message), true)
			r.is(r.server.Memory.Writes.Used() == size, c.inFile)
			return r.store(content)
		}), nil)
		r.saw("stored")
	})
}

func TestAMessageThatNoWriteCouldTakeIsRefusedAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		err := r.receive(64<<20, false, r.flush)
		_, refused := errors.AsType[*NoRoomError](err)
		r.is(refused && strings.HasPrefix(err.Error(), "the message is too large: "), true)
	})
}

func TestWhoWaitsForSpaceAndForHowLong(t *testing.T) {
	const (
		blocked = "flush; blocked: low on disk"
		refused = "returned " + clientsFullText + ", and the node is low on disk"
		goesOn  = "unblocked; returned <nil>"
	)
	type test struct {
		inTransaction, interleaved, alarm bool
		atOnce, inTime, withRoom          string
	}
	forEach(t, map[string]test{
		"alone":                {atOnce: blocked, withRoom: goesOn},
		"in a transaction":     {inTransaction: true, atOnce: "flush; " + refused},
		"interleaved":          {interleaved: true, atOnce: blocked, inTime: "unblocked; " + refused},
		"interleaved in alarm": {interleaved: true, alarm: true, atOnce: blocked, withRoom: goesOn},
	}, func(r *rig, c test) {
		if c.interleaved {
			defer r.newPartial(10).Release()
		}
		if c.alarm {
			r.setAlarm("low on disk")
		}
		defer leave(r.server.Memory.Clients, 0)()
		r.diskRoom.Store(0)
		r.begin(func() error { return r.receive(100_000, c.inTransaction, r.flush) })
		r.saw(c.atOnce)
		time.Sleep(2 * InterleavedTimeout)
		r.saw(c.inTime)
		r.diskRoom.Store(1 << 30)
		r.setAlarm("")
		time.Sleep(2 * roomSamplePeriod)
		r.saw(c.withRoom)
	})
}

func TestAFailedFlushEndsTheWaitForSpace(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setAlarm("low on disk")
		r.is(r.receive(10, false, func() error { return ErrStopped }), ErrStopped)
		r.saw("")
	})
}

func TestALargeMessageWaitsForTheDiskUnlessItsOwnFileMayFillIt(t *testing.T) {
	type test struct {
		otherFile        bool
		inTime, withRoom string
	}
	forEach(t, map[string]test{
		"no file": {withRoom: "unblocked; stored; returned <nil>"},
		"its own file": {otherFile: true,
			inTime: "unblocked; returned the node is low on disk, and the message does not fit beside open transactions and half-sent messages"},
	}, func(r *rig, c test) {
		r.server.SpillAbove = LargeMessage
		p := r.newPartial(LargeMessage)
		defer p.Release()
		if c.otherFile {
			defer r.newPartial(10).Release()
		}
		r.diskRoom.Store(0)
		r.begin(func() error { return p.Use(true, noFlush, r.store) })
		r.saw("blocked: low on disk")
		time.Sleep(2 * InterleavedTimeout)
		r.saw(c.inTime)
		r.diskRoom.Store(1 << 30)
		time.Sleep(2 * roomSamplePeriod)
		r.saw(c.withRoom)
	})
}

func TestALargeMessageGetsTheRoomThatItsFlushFrees(t *testing.T) {
	withRig(t, func(r *rig) {
		p := r.newPartial(LargeMessage)
		defer p.Release()
		r.diskRoom.Store(0)
		flush := func() error {
			r.diskRoom.Store(LargeMessage)
			return nil
		}
		r.is(p.Use(true, flush, r.store), nil)
		r.saw("blocked: low on disk; unblocked; stored")
	})
}

func TestAnAlarmIsWaitedOutWithNoChargeAndBeforeAdmissionOnly(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.SpillAbove = 0
		p := r.newPartial(2 * SmallWrite)
		defer p.Release()
		writes := r.server.Memory.Writes
		r.is(writes.TryAcquire(writes.Limit()), true)
		r.begin(func() error {
			return p.Use(true, noFlush, func([]byte) error {
				r.setAlarm("a later one")
				return r.conn.AwaitNoAlarm()
			})
		})
		r.saw("")
		r.setAlarm("low on memory")
		writes.Release(writes.Limit())
		r.saw("blocked: low on memory")
		r.is(writes.Used(), 0)
		r.setAlarm("")
		r.saw("unblocked; returned <nil>")
	})
}
