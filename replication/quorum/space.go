package quorum

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// logSize bounds the log space that messages take on each replica.
func logSize(messages []queue.Message) (size ledger.Sizer) {
	for i := range messages {
		size.Add(queue.Envelope(&messages[i].Content), 1)
	}
	return size
}

// checkSize returns why such messages can never be proposed as one entry.
func checkSize(size ledger.Sizer) error {
	if size.Bytes > ledger.MaxEntrySize {
		return fmt.Errorf("a batch of %d MiB is more than the %d MiB that a quorum queue stores at once", size.Bytes>>20, ledger.MaxEntrySize>>20)
	}
	return nil
}

// claimSpace sets disk space aside for such messages, or returns why they
// cannot be proposed now. It needs admitting.
func (l *leader) claimSpace(request raftlog.Request, size ledger.Sizer) error {
	if err := checkSize(size); err != nil || size.Messages == 0 {
		return err
	}
	if l.declined.Precedes(request) {
		return remote.ErrNoRoom
	}
	if !l.group.Admit(size.Bytes) {
		l.declined.Note(request)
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
func (l *leader) recallNoRoom(request raftlog.Request, count int, refused []int, done func([]int, error)) func([]int, error) {
	if len(refused) <= count || count == 0 {
		return done
	}
	l.declined.Note(request)
	_, done = refuseAll(count, done, remote.ErrNoRoom)
	return done
}
