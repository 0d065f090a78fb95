package meta

import "fmt"

const batchVersion = 1

// EncodeCommands encodes cmds for a replicated log. invalid has an element for
// each command: nil, or the ErrInvalid for which it was encoded as a no-op.
func EncodeCommands(cmds []Command) (data []byte, invalid []error) {
	invalid = make([]error, len(cmds))
	out := new(encoder).byte(batchVersion).uint(uint64(len(cmds)))
	for i, c := range cmds {
		var object []byte
		if c, invalid[i] = c.prepare(); invalid[i] == nil {
			object, invalid[i] = encodeObject(c.Object)
		}
		out.flag(c.Delete).flag(c.guard).text(string(object))
	}
	return out.buf, invalid
}

// DecodeCommands reverses EncodeCommands, and keeps no reference to data. A no-op
// comes back with a nil Object.
func DecodeCommands(data []byte) ([]Command, error) {
	d := &decoder{buf: data}
	if version := d.byte(); version > batchVersion {
		return nil, fmt.Errorf("commands %w: their format is %d, and this one reads up to %d", ErrNewerFormat, version, batchVersion)
	}
	var cmds []Command
	for n := d.count(); n > 0 && d.err == nil; n-- {
		c := Command{Delete: d.flag(), guard: d.flag()}
		if object := d.view(); len(object) > 0 {
			var err error
			if c.Object, err = decodeObject(object); err != nil {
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
