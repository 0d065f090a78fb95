package classic

import "github.com/siltmq/siltmq/internal/core/queue"

// Traits implements queue.Describer.
func (t *Type) Traits() queue.Traits {
	return queue.Traits{
		Arguments: []queue.Argument{
			{Name: "x-max-priority"},
			{Name: "x-queue-mode"},
			{Name: "x-queue-version"},
		},
	}
}
