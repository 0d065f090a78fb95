package amqp

import (
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

func TestAClientThatWaitsToPublishIsToldWhyItIsClosed(t *testing.T) {
	r := newRig(t)
	r.server.front.SpillAbove = 0
	release, err := r.server.front.Memory.Writes.Admit(t.Context(), r.server.front.Memory.Writes.Limit())
	r.ok(err)
	defer release()
	p := r.pipe(0)
	p.send(slices.Concat(pieces(1, "q", strings.Repeat("x", 2*front.SmallWrite), 100_000)...))
	r.broker.Sessions()[0].Client().Evict("go away")
	r.is(receive[*wire.ConnectionClose](p).ReplyText, "CONNECTION_FORCED - go away")
}

func TestAClientThatWaitsToCommitIsToldWhyItIsClosed(t *testing.T) {
	r := newRig(t)
	r.declare("q", nil)
	p := r.pipe(0)
	call[*wire.TxSelectOk](p, 1, &wire.TxSelect{})
	r.disk.SetCapacity(r.disk.Used())
	defer r.disk.SetCapacity(1 << 30)
	p.send(publishes(1, "", "q", strings.Repeat("x", 100_000)), method(1, &wire.TxCommit{}))
	client := r.broker.Sessions()[0].Client()
	r.await("the commit to stall", func() bool { return client.Info().Blocked })
	client.Evict("go away")
	r.is(receive[*wire.ConnectionClose](p).ReplyText, "CONNECTION_FORCED - go away")
}
