package ledger

import "github.com/siltmq/siltmq/internal/storage/records"

// Key names a message within its queue: a priority and a sequence number.
type Key = uint64

const (
	seqBits = 56
	maxSeq  = 1<<seqBits - 1
)

// keyOf returns the key of the message at seq in a lane.
func keyOf(priority uint8, seq uint64) Key { return uint64(priority)<<seqBits | seq }

func splitKey(key Key) (priority uint8, seq uint64) {
	return uint8(key >> seqBits), key & maxSeq
}

// appendSettle encodes the settlement of keys as the payload of a record.
func appendSettle(dst []byte, queue uint64, keys []Key) []byte {
	dst = records.AppendSettleHead(dst, queue)
	for len(keys) > 0 {
		n := 1
		for n < len(keys) && keys[n] == keys[0]+uint64(n) {
			n++
		}
		priority, seq := splitKey(keys[0])
		dst = records.AppendSettleRange(dst, priority, seq, uint64(n))
		keys = keys[n:]
	}
	return dst
}
