package quorum

import "github.com/siltmq/siltmq/internal/core/queue"

// Traits implements queue.Describer.
func (t *Type) Traits() queue.Traits {
	return queue.Traits{
		Arguments: []queue.Argument{
			{Name: "x-dead-letter-strategy"},
			{Name: "x-delivery-limit"},
			{Name: "x-max-in-memory-length"},
			{Name: "x-max-in-memory-bytes"},
			{Name: "x-quorum-initial-group-size"},
		},
		DurableOnly:           true,
		Replicated:            true,
		AlwaysPersistent:      true,
		CopiesBodies:          true,
		CountsReturns:         true,
		KeepsDeadLetters:      true,
		NoSharedPrefetch:      true,
		NoGetWithSingleActive: true,
	}
}
