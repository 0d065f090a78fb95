package meta

import "fmt"

// The versions of a batch. The second adds the conditions of deletions.
const (
	plainBatch = iota + 1
	conditionalBatch

	batchVersion = conditionalBatch
)

// EncodeCommands encodes cmds for a replicated log, in the form that every
// release reads: DeleteUnused becomes Delete. invalid has an element for each
// command: nil, or the ErrInvalid for which it was encoded as a no-op.
func EncodeCommands(cmds []Command) (data []byte, invalid []error) {
	return encodeCommands(new(encoder).byte(plainBatch), cmds, false)
}

// EncodeCommandsAsOf is EncodeCommands with the conditions kept, in a form that
// release 0.1 cannot read. However late they run, its deletions spare any object
// that was created after the state had that Serial.
func EncodeCommandsAsOf(serial uint64, cmds []Command) (data []byte, invalid []error) {
	return encodeCommands(new(encoder).byte(conditionalBatch).uint(serial), cmds, true)
}

func encodeCommands(out *encoder, cmds []Command, conditional bool) (data []byte, invalid []error) {
	invalid = make([]error, len(cmds))
	out.uint(uint64(len(cmds)))
	for i, c := range cmds {
		var object []byte
		c, invalid[i] = c.prepare()
		if invalid[i] == nil {
			object, invalid[i] = encodeObject(c.Object)
		}
		out.flag(c.Delete, c.guard)
		if conditional {
			out.flag(c.ifUnused)
		}
		out.text(string(object))
	}
	return out.buf, invalid
}

// DecodeCommands reverses EncodeCommands, and keeps no reference to data. A no-op
// comes back with a nil Object.
func DecodeCommands(data []byte) ([]Command, error) {
	d := &decoder{buf: data}
	version := d.byte()
	if version > batchVersion {
		return nil, fmt.Errorf("commands %w: their format is %d, and this one reads up to %d", ErrNewerFormat, version, batchVersion)
	}
	var asOf uint64
	if version == conditionalBatch {
		asOf = d.uint()
	}
	var cmds []Command
	for n := d.count(); n > 0 && d.err == nil; n-- {
		c := Command{Delete: d.flag(), guard: d.flag(), asOf: asOf}
		if version == conditionalBatch {
			c.ifUnused = d.flag()
		}
		if object := d.view(); len(object) > 0 {
			var err error
			c.Object, err = decodeObject(object)
			if err != nil {
				d.fail(err)
			}
		}
		cmds = append(cmds, c)
	}
	if len(d.buf) > 0 {
		d.fail(errMalformed)
	}
	if d.err != nil {
		return nil, fmt.Errorf("commands are %w: %w", ErrDamaged, d.err)
	}
	return cmds, nil
}
