package amqp

import (
	"fmt"
	"sync"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// holdSyncs stalls every sync until release, and signals when one has begun.
func (r *rig) holdSyncs() (begun chan struct{}, release func()) {
	begun = make(chan struct{}, 1)
	released := make(chan struct{})
	r.disk.SetHook(func(op fakedisk.Op) error {
		if op.Kind == fakedisk.Sync {
			select {
			case begun <- struct{}{}:
			default:
			}
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	r.Cleanup(release)
	return begun, release
}

func TestConfirmsWaitForTheSync(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	p := r.dial()
	call[*wire.ConfirmSelectOk](p, 1, &wire.ConfirmSelect{})
	begun, release := r.holdSyncs()
	p.send(publishes(1, "", "q", "a b"))
	<-begun
	p.barrier()
	// This one needs no sync, but an ack of it with the multiple flag would cover the others.
	p.send(publishes(1, "", "nowhere", "c d"))
	for range 2 {
		receive[*wire.BasicReturn](p)
		p.body()
	}
	p.barrier()
	release()
	r.is(receive[*wire.BasicAck](p), &wire.BasicAck{DeliveryTag: 2, Multiple: true})
	r.is(receive[*wire.BasicAck](p), &wire.BasicAck{DeliveryTag: 4, Multiple: true})
}

func TestDiskErrorGivesNoAck(t *testing.T) {
	for _, kind := range []fakedisk.Kind{fakedisk.Write, fakedisk.Sync} {
		for _, transaction := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, transaction), func(t *testing.T) {
				r := newRig(t)
				r.declare("q", nil)
				p := r.dial()
				r.disk.SetHook(func(op fakedisk.Op) error {
					if op.Kind == kind {
						return syscall.EIO
					}
					return nil
				})
				if transaction {
					call[*wire.TxSelectOk](p, 1, &wire.TxSelect{})
					p.send(publishes(1, "", "q", "a b"), method(1, &wire.TxCommit{}))
				} else {
					call[*wire.ConfirmSelectOk](p, 1, &wire.ConfirmSelect{})
					p.send(publishes(1, "", "q", "a b"))
					r.is(receive[*wire.BasicNack](p), &wire.BasicNack{DeliveryTag: 2, Multiple: true})
				}
				r.is(receive[*wire.ConnectionClose](p).ReplyCode, wire.InternalError)
			})
		}
	}
}

func TestPartlyRefusedBatchIsConfirmedInOrder(t *testing.T) {
	r := newRig(t)
	r.declare("free", nil)
	r.declare("tight", wire.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	p := r.pipe(0)
	call[*wire.ConfirmSelectOk](p, 1, &wire.ConfirmSelect{})
	p.send(
		publishes(1, "", "free", "1 2"), publishes(1, "", "tight", "3 4 5"), publishes(2, "", "tight", "unconfirmed"),
		publishes(1, "", "free", "6"), publishes(1, "", "tight", "7"), publishes(1, "", "free", "8 9"),
	)
	var got []string
	for range 6 {
		m := receive[wire.Method](p)
		got = append(got, fmt.Sprint(m.ID(), m))
	}
	r.is(got, []string{
		"basic.ack &{3 true}", "basic.nack &{4 false false}", "basic.nack &{5 false false}",
		"basic.ack &{6 false}", "basic.nack &{7 false false}", "basic.ack &{9 true}",
	})
	p.barrier()
	r.is(r.drain("tight"), "[3]")
	r.is(r.drain("free"), "[1 2 6 8 9]")
}
