package remote

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// serveMended is serveSlow, repeated if it meets a damaged message that is then
// mended. The wait is here because the Backend's Get runs under the session's lock.
func (s *session) serveMended(a *attachment, c *call) (answer, error) {
	deadline := time.Now().Add(ledger.MendPatience)
	for {
		result, err := s.serveSlow(a, c)
		mending, damaged := errors.AsType[*ledger.MendingError](err)
		if !damaged || c.Op != opGet {
			return result, err
		}
		if !mending.Await(deadline) {
			return answer{}, queue.ErrUnavailable
		}
	}
}
