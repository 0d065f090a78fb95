package broker

import "github.com/siltmq/siltmq/internal/core/meta"

// The values of x-queue-type. Queues that name none are classic, unless their vhost says otherwise.
// They are for those who register the types. The core goes by queue.Traits, and never by a name.
const (
	ClassicType = meta.FallbackQueueType
	QuorumType  = "quorum"
)
