package broker

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A remainder is a due message that some of its targets have, and that waits for
// the others. Its HiddenKeys end with a byte array, which routing skips: this
// mark and the ids of the queues that have it. Release 0.1 would send it to all.
const remainderMark = "\x00delivered to\x00"

// splitRemainder returns a message's own HiddenKeys, and the encoded ids that follow them.
func splitRemainder(hidden []byte) (keys, ids []byte) {
	for rest := hidden; ; {
		f, next, ok := wire.NextElement(rest)
		if !ok {
			return hidden, nil
		}
		if f.Type == 'x' && len(next) == 0 && bytes.HasPrefix(f.Value, []byte(remainderMark)) {
			return hidden[:len(hidden)-len(rest)], f.Value[len(remainderMark):]
		}
		rest = next
	}
}

// remainderOf returns what goes back into the holder, due at once, when takers have a due message.
func remainderOf(content queue.Content, takers []*Queue) queue.Message {
	keys, ids := splitRemainder(content.HiddenKeys)
	value := slices.Concat([]byte(remainderMark), ids)
	for _, q := range takers {
		value = varint.Append(value, q.def.ID)
	}
	content.HiddenKeys = slices.Concat(keys, binary.BigEndian.AppendUint32([]byte{'x'}, uint32(len(value))), value)
	return queue.Message{Content: content, TTL: queue.Unlimited, Persistent: true}
}

// withoutTakers removes the queues that a remainder's ids name.
func withoutTakers(queues []target, ids []byte) []target {
	if len(ids) == 0 {
		return queues
	}
	takers := map[uint64]bool{}
	for r := varint.NewReader(ids); len(r.Rest()) > 0 && !r.Failed(); {
		takers[r.Uint()] = true
	}
	return slices.DeleteFunc(queues, func(to target) bool { return takers[to.def.ID] })
}
