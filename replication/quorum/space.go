package quorum

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

func payloadSize(messages []queue.Message) (size int) {
	for i := range messages {
		size += (*ledger.Message)(&messages[i].Content).PayloadSize()
	}
	return size
}

// logSize bounds the log space of count messages, with payloads of size bytes in all.
func logSize(count, size int) int { return size + count*msgstore.RecordSize(0, 1) }

// checkSize returns why such messages can never be proposed as one entry.
func (l *leader) checkSize(count, size int) error {
	size = logSize(count, size)
	if size > ledger.MaxEntrySize {
		return fmt.Errorf("a batch of %d MiB is more than the %d MiB that a quorum queue stores at once", size>>20, ledger.MaxEntrySize>>20)
	}
	return nil
}

// claimSpace sets disk space aside for such messages, or returns why they
// cannot be proposed now. It needs admitting.
func (l *leader) claimSpace(origin ledger.Origin, count, size int) error {
	if err := l.checkSize(count, size); err != nil || count == 0 {
		return err
	}
	// What was sent before its node heard of a refusal must not overtake the refused messages.
	if refused, found := l.declined[origin.Node]; found && refused.Boot == origin.Boot && origin.Floor <= refused.Seq {
		return remote.ErrNoRoom
	}
	if !l.group.Admit(logSize(count, size)) {
		l.declined[origin.Node] = origin
		return remote.ErrNoRoom
	}
	return nil
}

// refuseAll refuses the count messages of a batch, and has done give the cause.
// The batch is still proposed, for its settlements and its number. A lack of room
// adds the position after the last, so that a later leader knows the cause too.
func refuseAll(count int, done func([]int, error), cause error) ([]int, func([]int, error)) {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	if errors.Is(cause, remote.ErrNoRoom) {
		all = append(all, count)
	}
	return all, func(refused []int, err error) {
		if len(refused) >= count { // unless it was stored when it was first sent
			err = cause
		}
		done(refused, err)
	}
}

// recallNoRoom has a repeated batch that found no room answered as it was the
// first time, and holds back those behind it. It needs admitting.
func (l *leader) recallNoRoom(origin ledger.Origin, count int, refused []int, done func([]int, error)) func([]int, error) {
	if len(refused) <= count || count == 0 {
		return done
	}
	l.declined[origin.Node] = origin
	_, done = refuseAll(count, done, remote.ErrNoRoom)
	return done
}
