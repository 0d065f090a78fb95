package cluster

import "github.com/siltmq/siltmq/internal/core/queue"

// Traits implements queue.Describer. A queue behaves the same through any node.
func (h *homed) Traits() queue.Traits { return h.config.Classic.Traits() }
