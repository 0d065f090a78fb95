package ledger

// Owner names a lane, the part of a queue at one priority, in references and
// in the names of index files.
type Owner uint64

func ownerOf(queue uint64, priority uint8) Owner { return Owner(queue<<8 | uint64(priority)) }

// Queue returns the queue's id.
func (o Owner) Queue() uint64 { return uint64(o) >> 8 }

// Priority returns the lane's priority.
func (o Owner) Priority() uint8 { return uint8(o) }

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
