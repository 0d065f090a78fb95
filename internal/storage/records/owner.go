package records

// Owner names a lane, the part of a queue at one priority, in references and
// in the names of index files.
type Owner uint64

// OwnerOf returns the lane of a queue at a priority.
func OwnerOf(queue uint64, priority uint8) Owner { return Owner(queue<<8 | uint64(priority)) }

// Queue returns the queue's id.
func (o Owner) Queue() uint64 { return uint64(o) >> 8 }

// Priority returns the lane's priority.
func (o Owner) Priority() uint8 { return uint8(o) }
