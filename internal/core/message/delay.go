package message

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// DelayHeader says how many milliseconds a message waits in a delayed exchange.
const DelayHeader = "x-delay"

// Delay takes any number or numeric string, and returns zero for anything else.
// One that is out of range gives more than policy.MaxTTL.
func Delay(p *wire.Properties) int64 {
	f, found := wire.FindField(p.Headers, DelayHeader)
	n, isInteger := f.Int()
	delay := float64(n)
	switch {
	case !found || isInteger:
	case f.Type == 'S' || f.Type == 'x':
		delay, _ = strconv.ParseFloat(string(f.Value), 64)
	default:
		value, _ := f.Decode()
		delay, _ = strconv.ParseFloat(fmt.Sprint(value), 64)
	}
	if !(delay > 0) {
		return 0
	}
	return int64(min(math.Ceil(delay), 1<<50))
}

// Due returns a delayed message as it is routed when its time has come, and updates
// p. The delay is negated, which tells consumers what it was and keeps it from waiting again.
func Due(content queue.Content, p *wire.Properties) queue.Message {
	m := Resend(content, p)
	delay := Delay(p)
	p.Headers = wire.AppendField(AppendFieldsExcept(nil, p.Headers, DelayHeader), DelayHeader, -delay)
	p.Flags |= wire.FlagHeaders
	rewrite(&m.Content, p)
	return m
}

// Remainder returns what goes back to wait, due at once, when some of a due message's queues have taken it.
func Remainder(content queue.Content, recipients []uint64) queue.Message {
	content.Recipients = varint.Append(slices.Clone(content.Recipients), recipients...)
	return queue.Message{Content: content, TTL: queue.Unlimited, Persistent: true}
}

// Recipients returns the ids of the queues that have a remainder already.
func Recipients(m *queue.Content) map[uint64]bool {
	if len(m.Recipients) == 0 {
		return nil
	}
	ids := map[uint64]bool{}
	for in := varint.NewReader(m.Recipients); len(in.Rest()) > 0; {
		ids[in.Uint()] = true
	}
	return ids
}
