package meta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// The first byte of an encoded object. See docs/format/definitions.md.
const (
	tagVHost byte = iota + 1
	tagExchange
	tagQueue
	tagBinding
	tagUser
	tagPermission
	tagTopicPermission
	tagPolicy
	tagParameter
	tagPlacedQueue
	tagBlockChange
	tagHiddenQueue
	tagUndoStep
)

var errMalformed = errors.New("malformed object")

func encodeObject(o Object) ([]byte, error) {
	e := new(encoder)
	switch o := o.(type) {
	case VHost:
		e.byte(tagVHost).text(o.Name, o.Description).list(o.Tags).text(o.DefaultQueueType)
	case Exchange:
		e.byte(tagExchange).text(o.VHost, o.Name, o.Type).flag(o.Durable, o.AutoDelete, o.Internal).table(o.Arguments)
	case Queue:
		e.queue(o)
	case Binding:
		e.byte(tagBinding).text(o.VHost, o.Source, o.Destination).flag(o.ToExchange).text(o.Key).table(o.Arguments)
	case User:
		e.byte(tagUser).text(o.Name, string(o.PasswordHash), o.Algorithm).list(o.Tags).limits(o.Limits)
	case Permission:
		e.byte(tagPermission).text(o.User, o.VHost, o.Configure, o.Write, o.Read)
	case TopicPermission:
		e.byte(tagTopicPermission).text(o.User, o.VHost, o.Exchange, o.Write, o.Read)
	case Policy:
		e.byte(tagPolicy).text(o.VHost, o.Name).flag(o.Operator).text(o.Pattern, o.ApplyTo).int(o.Priority).text(string(o.Definition))
	case Parameter:
		e.byte(tagParameter).text(o.VHost, o.Component, o.Name, string(o.Value), o.Author)
	case blockChange:
		e.blockChange(o)
	case undoStep:
		e.undoStep(o)
	default:
		return nil, fmt.Errorf("%T is not a definition", o)
	}
	return e.buf, e.err
}

// decodeObject keeps no reference to buf. Empty maps and slices come back nil.
func decodeObject(buf []byte) (Object, error) {
	d := &decoder{buf: buf}
	var o Object
	switch tag := d.byte(); tag {
	case tagVHost:
		o = VHost{Name: d.text(), Description: d.text(), Tags: d.list(), DefaultQueueType: d.text()}
	case tagExchange:
		o = Exchange{
			VHost:      d.text(),
			Name:       d.text(),
			Type:       d.text(),
			Durable:    d.flag(),
			AutoDelete: d.flag(),
			Internal:   d.flag(),
			Arguments:  d.table(),
		}
	case tagQueue, tagPlacedQueue, tagHiddenQueue:
		o = d.queue(tag)
	case tagBinding:
		o = Binding{
			VHost:       d.text(),
			Source:      d.text(),
			Destination: d.text(),
			ToExchange:  d.flag(),
			Key:         d.text(),
			Arguments:   d.table(),
		}
	case tagUser:
		o = User{Name: d.text(), PasswordHash: d.bytes(), Algorithm: d.text(), Tags: d.list(), Limits: d.limits()}
	case tagPermission:
		o = Permission{User: d.text(), VHost: d.text(), Configure: d.text(), Write: d.text(), Read: d.text()}
	case tagTopicPermission:
		o = TopicPermission{User: d.text(), VHost: d.text(), Exchange: d.text(), Write: d.text(), Read: d.text()}
	case tagPolicy:
		o = Policy{
			VHost:      d.text(),
			Name:       d.text(),
			Operator:   d.flag(),
			Pattern:    d.text(),
			ApplyTo:    d.text(),
			Priority:   d.int(),
			Definition: d.bytes(),
		}
	case tagParameter:
		o = Parameter{VHost: d.text(), Component: d.text(), Name: d.text(), Value: d.bytes(), Author: d.text()}
	case tagBlockChange:
		o = d.blockChange()
	case tagUndoStep:
		o = d.undoStep()
	default:
		return nil, fmt.Errorf("unknown kind of object %d", tag)
	}
	if len(d.buf) > 0 {
		d.fail(errMalformed)
	}
	if d.err != nil {
		return nil, d.err
	}
	return o, nil
}

type encoder struct {
	buf []byte
	err error
}

func (e *encoder) byte(b byte) *encoder {
	e.buf = append(e.buf, b)
	return e
}

func (e *encoder) uint(n uint64) *encoder {
	e.buf = binary.AppendUvarint(e.buf, n)
	return e
}

func (e *encoder) int(n int) *encoder {
	e.buf = binary.AppendVarint(e.buf, int64(n))
	return e
}

func (e *encoder) flag(flags ...bool) *encoder {
	for _, set := range flags {
		if set {
			e.byte(1)
		} else {
			e.byte(0)
		}
	}
	return e
}

func (e *encoder) text(texts ...string) *encoder {
	for _, s := range texts {
		e.uint(uint64(len(s)))
		e.buf = append(e.buf, s...)
	}
	return e
}

func (e *encoder) list(texts []string) *encoder { return e.uint(uint64(len(texts))).text(texts...) }

func (e *encoder) limits(limits map[string]int) {
	e.uint(uint64(len(limits)))
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		e.text(name).int(limits[name])
	}
}

func (e *encoder) table(t wire.Table) {
	var encoded []byte
	if len(t) > 0 {
		encoded, e.err = t.MarshalBinary()
	}
	e.text(string(encoded))
}

func (e *encoder) queue(q Queue) {
	tag := tagQueue
	switch {
	case q.Deletion != nil:
		tag = tagHiddenQueue
	case q.Home != "" || len(q.Members) > 0:
		tag = tagPlacedQueue
	}
	e.byte(tag).uint(q.ID).text(q.VHost, q.Name, q.Type).flag(q.Durable, q.AutoDelete).uint(q.Owner).table(q.Arguments)
	if tag != tagQueue {
		e.text(q.Home).uint(uint64(len(q.Members)))
		for _, id := range q.Members {
			e.uint(id)
		}
	}
	if tag == tagHiddenQueue {
		e.deletion(q.Deletion)
	}
}

// decoder returns zero values after its first error.
type decoder struct {
	buf []byte
	err error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.buf = nil
		d.err = err
	}
}

// skip consumes the n bytes that a read reported; none means that it failed.
func (d *decoder) skip(n int) {
	if n <= 0 {
		d.fail(errMalformed)
		return
	}
	d.buf = d.buf[n:]
}

func (d *decoder) byte() byte {
	if len(d.buf) == 0 {
		d.fail(errMalformed)
		return 0
	}
	b := d.buf[0]
	d.skip(1)
	return b
}

func (d *decoder) flag() bool { return d.byte() != 0 }

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint(d.buf)
	d.skip(n)
	return v
}

func (d *decoder) int() int {
	v, n := binary.Varint(d.buf)
	d.skip(n)
	return int(v)
}

// count reads a number of items, each of which takes at least a byte.
func (d *decoder) count() int {
	n := d.uint()
	if n > uint64(len(d.buf)) {
		d.fail(errMalformed)
		return 0
	}
	return int(n)
}

func (d *decoder) view() []byte {
	n := d.count()
	b := d.buf[:n]
	d.buf = d.buf[n:]
	return b
}

func (d *decoder) text() string  { return string(d.view()) }
func (d *decoder) bytes() []byte { return append([]byte(nil), d.view()...) }

func (d *decoder) list() []string {
	var texts []string
	for range d.count() {
		texts = append(texts, d.text())
	}
	return texts
}

func (d *decoder) limits() map[string]int {
	n := d.count()
	if n == 0 {
		return nil
	}
	limits := map[string]int{}
	for range n {
		name := d.text()
		limits[name] = d.int()
	}
	return limits
}

func (d *decoder) queue(tag byte) Queue {
	q := Queue{
		ID:         d.uint(),
		VHost:      d.text(),
		Name:       d.text(),
		Type:       d.text(),
		Durable:    d.flag(),
		AutoDelete: d.flag(),
		Owner:      d.uint(),
		Arguments:  d.table(),
		Home:       "",
		Members:    nil,
		Deletion:   nil,
	}
	if tag != tagQueue {
		q.Home = d.text()
		for range d.count() {
			q.Members = append(q.Members, d.uint())
		}
	}
	if tag == tagHiddenQueue {
		q.Deletion = d.deletion()
	}
	return q
}

func (d *decoder) table() wire.Table {
	var t wire.Table
	if encoded := d.bytes(); encoded != nil {
		if err := t.UnmarshalBinary(encoded); err != nil {
			d.fail(err)
		}
	}
	if len(t) == 0 {
		return nil
	}
	return t
}
