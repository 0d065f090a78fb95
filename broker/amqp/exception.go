package amqp

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

// exception closes a channel or, if its code is a hard one, the connection.
type exception struct {
	code   uint16
	text   string
	method wire.MethodID
	// cause, if set, lets front see that the method failed because its connection was stopped.
	cause error
}

func exceptionf(code uint16, method wire.MethodID, format string, args ...any) *exception {
	return &exception{code: code, text: fmt.Sprintf(format, args...), method: method}
}

func (e *exception) Error() string { return wire.ReplyName(e.code) + " - " + e.text }

func (e *exception) Unwrap() error { return e.cause }

func (e *exception) closesConnection() bool {
	return e.code >= wire.FrameError || e.code == wire.ConnectionForced
}

var codeOfKind = map[broker.Kind]uint16{
	broker.Refused:     wire.AccessRefused,
	broker.NotFound:    wire.NotFound,
	broker.Locked:      wire.ResourceLocked,
	broker.Invalid:     wire.PreconditionFailed,
	broker.NotAllowed:  wire.NotAllowed,
	broker.Unsupported: wire.NotImplemented,
}

// asException returns the exception that err is, or that an error of package front stands for.
func asException(err error) (*exception, bool) {
	if e, ok := errors.AsType[*exception](err); ok {
		return e, true
	}
	switch {
	case isType[*front.EvictedError](err):
		return exceptionf(wire.ConnectionForced, 0, "%v", err), true
	case isType[*front.StoreError](err):
		return exceptionf(wire.InternalError, wire.IDBasicPublish, "%v", err), true
	case isType[*front.SpillError](err):
		return exceptionf(wire.ResourceError, wire.IDBasicPublish, "%v", err), true
	case isType[*front.NoRoomError](err):
		return exceptionf(wire.PreconditionFailed, wire.IDBasicPublish, "%v", err), true
	}
	return nil, false
}

func isType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// exceptionFor returns the answer to a method that failed with err.
func exceptionFor(err error, method wire.MethodID) *exception {
	if e, ok := asException(err); ok {
		return e
	}
	code, known := codeOfKind[broker.KindOf(err)]
	switch {
	case known:
	case errors.Is(err, wire.ErrTableDepth):
		code = wire.SyntaxError
	case errors.Is(err, wire.ErrTableSyntax), errors.Is(err, wire.ErrMethodSyntax), errors.Is(err, wire.ErrProperties):
		code = wire.FrameError
	case errors.Is(err, wire.ErrUnknownMethod):
		code = wire.CommandInvalid
	default:
		code = wire.InternalError
	}
	return &exception{code: code, text: err.Error(), method: method, cause: err}
}

func malformed(method wire.MethodID) *exception {
	return exceptionf(wire.FrameError, method, "cannot decode %v", method)
}

// failure is a channel that is to be closed once its batch has been handed on.
type failure struct {
	channel   *channel
	exception *exception
}
