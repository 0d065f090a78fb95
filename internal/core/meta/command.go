package meta

import (
	"errors"
	"fmt"
)

// maxName is the longest name in bytes, which is what AMQP can carry.
const maxName = 255

// ErrInvalid is wrapped by the Result.Err of a command that no state would accept.
var ErrInvalid = errors.New("invalid definition")

// Command asks for one change. EncodeCommands lets it travel.
type Command struct {
	Object Object
	Delete bool
	// guard makes it no change, but a condition of the commands that follow.
	guard bool
	// ifUnused spares an exchange that is the source of a binding.
	ifUnused bool
	// asOf, unless it is zero, spares an object with a higher serial.
	asOf uint64
}

// ErrConflict is the Result.Err of a failed guard, Unhide or Hold, and of the commands after it.
var ErrConflict = errors.New("the definitions changed meanwhile")

// IfUnchanged guards the rest of its batch: that runs only if the parameter has
// p's Value or, if that is empty, does not exist.
func IfUnchanged(p Parameter) Command { return Command{Object: p, guard: true} }

// IsGuard reports whether IfUnchanged made c.
func IsGuard(c Command) bool { return c.guard }

// Put creates o. If o exists, an Exchange, Queue or Binding stays as it is, and
// any other kind is replaced. A new VHost comes with its standard exchanges.
func Put(o Object) Command { return Command{Object: o} }

// Delete removes the object that o identifies, all that refers to it, and every
// auto-delete exchange that so loses its last binding. A Queue with an ID removes
// only that incarnation. Deleting what is absent is no error.
func Delete(o Object) Command { return Command{Object: o, Delete: true} }

// ErrInUse is the Result.Err of DeleteUnused for an exchange that has a binding.
var ErrInUse = errors.New("in use")

// DeleteUnused is Delete for an exchange that is the source of no binding.
func DeleteUnused(x Exchange) Command { return Command{Object: x, Delete: true, ifUnused: true} }

// OnlyIfUnused reports whether DeleteUnused made c.
func OnlyIfUnused(c Command) bool { return c.ifUnused }

// Change reports an object as created or replaced, or as deleted. In a list, a
// thing is created before, and deleted after, whatever refers to it.
type Change struct {
	Object  Object
	Deleted bool
}

// Result answers one Command.
type Result struct {
	// Object is as it now stands, or as it was if the command deleted it, or nil
	// if it is absent.
	Object  Object
	Changed bool
	// Err is a *NotFoundError, ErrConflict, ErrInUse, or wraps ErrInvalid. The command
	// changed nothing.
	Err error
}

// NotFoundError names the missing object that a Put referred to. For a missing
// vhost or user, VHost is empty.
type NotFoundError struct {
	Kind        Kind
	VHost, Name string
}

func (e *NotFoundError) Error() string {
	if e.VHost == "" {
		return fmt.Sprintf("no %s %q", e.Kind, e.Name)
	}
	return fmt.Sprintf("no %s %q in vhost %q", e.Kind, e.Name, e.VHost)
}

// prepare checks c and gives it a private copy of its object. The copy goes
// through the stored form, so it is exactly what a restart would load.
func (c Command) prepare() (Command, error) {
	encoded, err := encodeObject(c.Object)
	if err == nil {
		c.Object, err = decodeObject(encoded)
	}
	if err == nil && !c.Delete {
		err = checkNames(c.Object.key())
	}
	if err != nil {
		return Command{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return c, nil
}

func checkNames(k key) error {
	if k.kind == KindVHost && k.name == "" {
		return errors.New("a vhost needs a name")
	}
	if n := max(len(k.vhost), len(k.name), len(k.second), len(k.third)); n > maxName {
		return fmt.Errorf("%s has a name or key of %d bytes, and the limit is %d", k.kind, n, maxName)
	}
	return nil
}
