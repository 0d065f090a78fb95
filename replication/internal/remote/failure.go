package remote

import (
	"cmp"
	"errors"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// ErrResigned is a Backend's answer to a call that its term of office did not
// outlast. The Gateway asks the next leader.
var ErrResigned = errors.New("the leader changed")

// errMoved means that the queue is no longer served by the Offer that the call names.
var errMoved = errors.New("the queue has moved")

var errMalformed = errors.New("a malformed message")

// failure is an error on its way to another node. The zero value is success.
type failure struct {
	// Code says which error it is, or is empty for one that callers cannot tell apart.
	Code string `json:",omitempty"`
	// Text is all that release 0.1 sends and reads.
	Text string `json:"Failure,omitempty"`
	// Detail is the error's own text, if that is not Text.
	Detail string `json:",omitempty"`
}

// knownErrors are those that callers test for. The codes and the texts are part
// of the protocol: release 0.1 knows an error by its text, so these stay as
// they are when an error is reworded.
var knownErrors = [...]struct {
	err        error
	code, text string
}{
	{errMoved, "moved", "the queue has moved"},
	{ErrResigned, "resigned", "the leader changed"},
	{ErrNoRoom, "no-room", "the disks of the queue's replicas have no room for the messages"},
	{queue.ErrDeleted, "deleted", "queue was deleted"},
	{queue.ErrInUse, "in-use", "in use"},
	{queue.ErrNotEmpty, "not-empty", "not empty"},
	{queue.ErrExclusive, "exclusive", "in exclusive use"},
	{queue.ErrCancelled, "cancelled", "cancelled"},
	{queue.ErrStaleEpoch, "stale-epoch", queue.StaleEpochText},
	{queue.ErrUnavailable, "unavailable", "is unavailable: its node is down, or too few of its replicas are up"},
	{queue.ErrNoPast, "no-past", "cannot keep or rewind messages while a member of the cluster runs release 0.1"},
	{queue.ErrTooManyPurges, "too-many-purges", "has too many purges that can still be undone"},
}

// kindCodes are the codes of a broker.Error, whose kind decides what the client is told.
var kindCodes = map[broker.Kind]string{
	broker.Refused:     "refused",
	broker.NotFound:    "not-found",
	broker.Locked:      "locked",
	broker.Invalid:     "invalid",
	broker.NotAllowed:  "not-allowed",
	broker.Unsupported: "unsupported",
}

func failureOf(err error) failure {
	if err == nil {
		return failure{}
	}
	for _, known := range knownErrors {
		if !errors.Is(err, known.err) {
			continue
		}
		f := failure{Code: known.code, Text: known.text}
		if err.Error() != known.text {
			f.Detail = err.Error()
		}
		return f
	}
	// An empty text would read as success.
	return failure{Code: kindCodes[broker.KindOf(err)], Text: cmp.Or(err.Error(), "unknown error")}
}

// err returns an error with the original's text, that errors.Is and
// broker.KindOf take for the original.
func (f failure) err() error {
	if f == (failure{}) {
		return nil
	}
	for _, known := range knownErrors {
		knownByText := f.Code == "" && f.Text == known.text
		if f.Code != known.code && !knownByText {
			continue
		}
		if f.Detail != "" {
			return &detailedError{text: f.Detail, known: known.err}
		}
		return known.err
	}
	text := cmp.Or(f.Detail, f.Text, f.Code)
	for kind, code := range kindCodes {
		if f.Code == code {
			return &broker.Error{Kind: kind, Text: text}
		}
	}
	return errors.New(text)
}

// detailedError is a known error that the other node had wrapped.
type detailedError struct {
	text  string
	known error
}

func (e *detailedError) Error() string { return e.text }
func (e *detailedError) Unwrap() error { return e.known }
