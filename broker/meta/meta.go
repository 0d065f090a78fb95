// Package meta keeps a broker's definitions, and the log that changes them.
// It holds the public names of internal/core/meta, where they are documented.
package meta

import "github.com/siltmq/siltmq/internal/core/meta"

// The types.
type (
	Binding         = meta.Binding
	Change          = meta.Change
	Command         = meta.Command
	Exchange        = meta.Exchange
	Kind            = meta.Kind
	Log             = meta.Log
	Memory          = meta.Memory
	NotFoundError   = meta.NotFoundError
	Object          = meta.Object
	Parameter       = meta.Parameter
	Permission      = meta.Permission
	Policy          = meta.Policy
	Queue           = meta.Queue
	Replica         = meta.Replica
	Result          = meta.Result
	State           = meta.State
	TopicPermission = meta.TopicPermission
	User            = meta.User
	VHost           = meta.VHost
)

// The constants.
const (
	DelayArgument       = meta.DelayArgument
	DelayPrefix         = meta.DelayPrefix
	KindBinding         = meta.KindBinding
	KindExchange        = meta.KindExchange
	KindParameter       = meta.KindParameter
	KindPermission      = meta.KindPermission
	KindPolicy          = meta.KindPolicy
	KindQueue           = meta.KindQueue
	KindTopicPermission = meta.KindTopicPermission
	KindUser            = meta.KindUser
	KindVHost           = meta.KindVHost
)

// The errors.
var (
	ErrClosed      = meta.ErrClosed
	ErrConflict    = meta.ErrConflict
	ErrDamaged     = meta.ErrDamaged
	ErrInvalid     = meta.ErrInvalid
	ErrLocked      = meta.ErrLocked
	ErrNewerFormat = meta.ErrNewerFormat
)

// Backup returns a definitions file with what is durable in l now, less the
// objects that omit picks. The file is that of a node that runs alone, even if
// l has joined a cluster. It is built at draft, which is removed again.
func Backup(l Log, draft string, omit func(Object) bool) (file []byte, err error) {
	return meta.Backup(l, draft, omit)
}

// EncodeCommands encodes cmds for a replicated log. invalid has an element for
// each command: nil, or the ErrInvalid for which it was encoded as a no-op.
func EncodeCommands(cmds []Command) (data []byte, invalid []error) {
	return meta.EncodeCommands(cmds)
}

// DecodeCommands reverses EncodeCommands, and keeps no reference to data. A no-op
// comes back with a nil Object.
func DecodeCommands(data []byte) ([]Command, error) {
	return meta.DecodeCommands(data)
}

// IfUnchanged guards the rest of its batch: that runs only if the parameter has
// p's Value or, if that is empty, does not exist.
func IfUnchanged(p Parameter) Command {
	return meta.IfUnchanged(p)
}

// Put creates o. If o exists, an Exchange, Queue or Binding stays as it is, and
// any other kind is replaced. A new VHost comes with its standard exchanges.
func Put(o Object) Command {
	return meta.Put(o)
}

// Delete removes the object that o identifies, all that refers to it, and every
// auto-delete exchange that so loses its last binding. A Queue with an ID removes
// only that incarnation. Deleting what is absent is no error.
func Delete(o Object) Command {
	return meta.Delete(o)
}

// OpenLocal opens the Replica kept in the file at path, creating the file if it is
// missing. Its directory must exist, and the caller must hold the lock on it.
func OpenLocal(path string) (Replica, error) {
	return meta.OpenLocal(path)
}

// ReadLocal returns the definitions in the file at path and changes nothing. It
// fails with ErrLocked while a Log has the file open.
func ReadLocal(path string) (*State, error) {
	return meta.ReadLocal(path)
}

// NewMemory returns an empty Log that touches no file.
func NewMemory() *Memory {
	return meta.NewMemory()
}
