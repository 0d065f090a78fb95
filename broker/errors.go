package broker

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// Kind classifies an Error, for a front end to turn into its own codes.
type Kind uint8

// The kinds of Error.
const (
	// Refused means that the user lacks the right, or that nobody has it.
	Refused Kind = iota + 1
	NotFound
	// Locked means that another connection owns the queue.
	Locked
	// Invalid means that the request is wrong, or does not fit what exists.
	Invalid
	// NotAllowed means that the connection cannot be had, or cannot go on.
	NotAllowed
	// Unsupported means that this type of queue does not offer it.
	Unsupported
)

// Error is a request's failure through no fault of the broker.
type Error struct {
	Kind Kind
	Text string
}

func (e *Error) Error() string { return e.Text }

// KindOf returns err's Kind, or zero if it is a fault of the broker's.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return 0
}

func errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// withKind makes an Error of another package's, and leaves nil as it is.
func withKind(kind Kind, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Kind: kind, Text: err.Error()}
}

// resource names a queue or an exchange as RabbitMQ's error texts do.
type resource struct {
	kind        meta.Kind
	vhost, name string
}

func queueIn(vhost, name string) resource {
	return resource{kind: meta.KindQueue, vhost: vhost, name: name}
}

func exchangeIn(vhost, name string) resource {
	return resource{kind: meta.KindExchange, vhost: vhost, name: name}
}

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

func (r resource) missing() error { return errorf(NotFound, "no %v", r) }

func (r resource) invalidArgument(name string, cause error) error {
	return errorf(Invalid, "invalid arg '%s' for %v: %v", name, r, cause)
}

// refusal turns the metadata log's reason for refusing a command into an Error.
func refusal(err error) error {
	if missing, ok := errors.AsType[*meta.NotFoundError](err); ok {
		if missing.VHost == "" {
			return errorf(NotFound, "no %s '%s'", missing.Kind, missing.Name)
		}
		return resource{kind: missing.Kind, vhost: missing.VHost, name: missing.Name}.missing()
	}
	if errors.Is(err, meta.ErrInvalid) || errors.Is(err, meta.ErrConflict) {
		return withKind(Invalid, err)
	}
	return err
}
