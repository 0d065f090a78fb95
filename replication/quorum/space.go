package quorum

import (
	"fmt"

	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func payloadSize(messages []queue.Message) (size int) {
	for i := range messages {
		size += (*ledger.Message)(&messages[i].Content).PayloadSize()
	}
	return size
}

// checkSize returns why count messages, with payloads of size bytes in all,
// cannot be proposed as one entry.
func (l *leader) checkSize(count, size int) error {
	size += count * msgstore.RecordSize(0, 1)
	if size > ledger.MaxEntrySize {
		return fmt.Errorf("a batch of %d MiB is more than the %d MiB that a quorum queue stores at once", size>>20, ledger.MaxEntrySize>>20)
	}
	return nil
}

// refuseAll refuses the count messages of a batch, and has done give the cause.
// The batch is still proposed, for its settlements and its number.
func refuseAll(count int, done func([]int, error), cause error) ([]int, func([]int, error)) {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return all, func(refused []int, err error) {
		if len(refused) == count { // unless it was stored when it was first sent
			err = cause
		}
		done(refused, err)
	}
}
