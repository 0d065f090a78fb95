package wire

import (
	"errors"
	"fmt"
)

// Errors of DecodeMethod, which also passes on those of DecodeTable.
var (
	ErrUnknownMethod = errors.New("unknown method")
	ErrMethodSyntax  = errors.New("arguments do not fit the frame")
)

// MethodID is a class number in the high 16 bits and a method number in the low.
type MethodID uint32

// Class returns the class number.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the method's number within its class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns a name such as "queue.declare", or "50.99" if there is none.
func (id MethodID) String() string {
	if m, ok := methods[id]; ok {
		return m.name
	}
	return fmt.Sprintf("%d.%d", id.Class(), id.Method())
}

// Method is a pointer to one of this package's method structs.
type Method interface {
	ID() MethodID
	// fields names each argument to c in wire order, to encode or to decode.
	// Reserved arguments are named as new(T): zero when sent, dropped when read.
	fields(c *codec)
}

type methodType struct {
	name string
	make func() Method
}

func named[T any, P interface {
	*T
	Method
}](name string) methodType {
	return methodType{name: name, make: func() Method { return P(new(T)) }}
}

// PeekMethod returns the id in a method frame's payload, or 0 if it is too short.
func PeekMethod(payload []byte) MethodID {
	if len(payload) < 4 {
		return 0
	}
	return MethodID(be.Uint32(payload))
}

// DecodeMethod decodes a method frame's payload. Match its errors with errors.Is.
func DecodeMethod(payload []byte) (Method, error) {
	if len(payload) < 4 {
		return nil, ErrMethodSyntax
	}
	id := PeekMethod(payload)
	kind, ok := methods[id]
	if !ok {
		return nil, fmt.Errorf("%w %v", ErrUnknownMethod, id)
	}
	m := kind.make()
	c := codec{buf: payload[4:], decoding: true}
	m.fields(&c)
	if c.err == nil && len(c.buf) != 0 {
		c.err = ErrMethodSyntax
	}
	if c.err != nil {
		return nil, fmt.Errorf("%v: %w", id, c.err)
	}
	return m, nil
}

// AppendMethod appends m as a whole frame. Short strings of more than 255 bytes
// are cut at a rune boundary.
func AppendMethod(dst []byte, channel uint16, m Method) []byte {
	c := codec{buf: beginMethod(dst, channel, m.ID())}
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

// codec moves arguments between a struct and buf. Encoding never writes to the
// struct, so goroutines may share one.
type codec struct {
	buf      []byte // the output so far, or the input that is left
	decoding bool
	err      error // the first failure to decode
}

func (c *codec) check(ok bool) {
	if !ok && c.err == nil {
		c.err = ErrMethodSyntax
	}
}

// take returns the next n bytes of input, or zeros once it has run out.
func (c *codec) take(n int) (b []byte) {
	if len(c.buf) < n {
		c.check(false)
		return make([]byte, n)
	}
	b = c.buf[:n]
	c.buf = c.buf[n:]
	return b
}

func (c *codec) takeString(cut func([]byte) (s, rest []byte, ok bool)) []byte {
	s, rest, ok := cut(c.buf)
	c.buf = rest
	c.check(ok)
	return s
}

func (c *codec) u8(v *uint8) {
	if c.decoding {
		*v = c.take(1)[0]
	} else {
		c.buf = append(c.buf, *v)
	}
}

func (c *codec) u16(v *uint16) {
	if c.decoding {
		*v = be.Uint16(c.take(2))
	} else {
		c.buf = be.AppendUint16(c.buf, *v)
	}
}

func (c *codec) u32(v *uint32) {
	if c.decoding {
		*v = be.Uint32(c.take(4))
	} else {
		c.buf = be.AppendUint32(c.buf, *v)
	}
}

func (c *codec) u64(v *uint64) {
	if c.decoding {
		*v = be.Uint64(c.take(8))
	} else {
		c.buf = be.AppendUint64(c.buf, *v)
	}
}

func (c *codec) short(v *string) {
	if c.decoding {
		*v = string(c.takeString(cutShort))
	} else {
		c.buf = appendShort(c.buf, *v)
	}
}

func (c *codec) long(v *string) {
	if c.decoding {
		*v = string(c.takeString(cutLong))
	} else {
		c.buf = appendLong(c.buf, *v)
	}
}

// table decodes an empty table as nil.
func (c *codec) table(v *Table) {
	if !c.decoding {
		c.buf = AppendTable(c.buf, *v)
		return
	}
	fields := c.takeString(cutLong)
	if c.err == nil && len(fields) > 0 {
		*v, c.err = DecodeTable(fields)
	}
}

// bits packs adjacent booleans into one octet, lowest bit first.
func (c *codec) bits(flags ...*bool) {
	var octet uint8
	for i, flag := range flags {
		octet |= bits(*flag, false) << i
	}
	c.u8(&octet)
	if c.decoding {
		for i, flag := range flags {
			*flag = octet>>i&1 != 0
		}
	}
}
