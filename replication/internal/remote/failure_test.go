package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/siltmq/siltmq/internal/core/queue"
)

func TestErrorsCrossToAndFromTheFirstRelease(t *testing.T) {
	for text, known := range map[string]error{
		"the queue has moved": errMoved,
		"queue was deleted":   queue.ErrDeleted,
		"in use":              queue.ErrInUse,
		"not empty":           queue.ErrNotEmpty,
		"in exclusive use":    queue.ErrExclusive,
		"is unavailable: its node is down, or too few of its replicas are up": queue.ErrUnavailable,
		queue.StaleEpochText: queue.ErrStaleEpoch,
	} {
		var theirs struct{ Failure string }
		sent, _ := json.Marshal(answer{failure: failureOf(fmt.Errorf("wrapped: %w", known))})
		if err := json.Unmarshal(sent, &theirs); err != nil || theirs.Failure != text {
			t.Errorf("%q is sent as %s", text, sent)
		}
		var ours answer
		received, _ := json.Marshal(theirs)
		if err := json.Unmarshal(received, &ours); err != nil || !errors.Is(ours.err(), known) {
			t.Errorf("%q is read as %v", text, ours.err())
		}
	}
}

func TestUnknownCodeIsStillAFailure(t *testing.T) {
	if err := (failure{Code: "new", Text: "in use"}).err(); err == nil || errors.Is(err, queue.ErrInUse) {
		t.Errorf("got %#v", err)
	}
}
