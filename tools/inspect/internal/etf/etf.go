// Package etf reads Erlang's external term format, in which RabbitMQ stores messages.
//
// Parse checks a term once, and a Term is then a view of those bytes. Nothing is
// allocated and nothing recurses, so no length or depth in the input can cost
// more than the input itself. The package keeps no state.
//
// The format is specified at https://www.erlang.org/doc/apps/erts/erl_ext_dist.html.
package etf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
)

// Version is the first byte of every encoded term.
const Version = 131

// The tags that begin a term.
const (
	tagFloat          = 70
	tagPid            = 88
	tagReference      = 90
	tagByte           = 97
	tagInteger        = 98
	tagLatinAtom      = 100
	tagSmallTuple     = 104
	tagLargeTuple     = 105
	tagNil            = 106
	tagString         = 107
	tagList           = 108
	tagBinary         = 109
	tagSmallBig       = 110
	tagLargeBig       = 111
	tagSmallLatinAtom = 115
	tagMap            = 116
	tagAtom           = 118
	tagSmallAtom      = 119
)

var (
	be           = binary.BigEndian
	errTruncated = errors.New("the Erlang term is cut short")
)

// Term is one encoded term. The zero Term is of no type.
type Term struct{ raw []byte }

// Parse returns the term that data begins with, and what follows it.
func Parse(data []byte) (term Term, rest []byte, err error) {
	if len(data) == 0 || data[0] != Version {
		return Term{}, nil, errors.New("this is not an Erlang term")
	}
	return cut(data[1:])
}

// cut splits off the first term. It counts the terms that are still due, where
// a recursive parser would keep a stack.
func cut(data []byte) (term Term, rest []byte, err error) {
	rest = data
	for due := uint64(1); due > 0; due-- {
		own, children, err := measure(rest)
		if err != nil {
			return Term{}, nil, err
		}
		due += children
		// Each term that is due takes a byte at least.
		if own+due-1 > uint64(len(rest)) {
			return Term{}, nil, errTruncated
		}
		rest = rest[own:]
	}
	return Term{data[:len(data)-len(rest)]}, rest, nil
}

// measure returns how many bytes belong to the first term itself, and how many
// terms follow as its children.
func measure(data []byte) (own, children uint64, err error) {
	if len(data) == 0 {
		return 0, 0, errTruncated
	}
	switch data[0] {
	case tagNil:
		return 1, 0, nil
	case tagByte:
		return 2, 0, nil
	case tagInteger:
		return 5, 0, nil
	case tagFloat:
		return 9, 0, nil
	case tagSmallAtom, tagSmallLatinAtom:
		return 2 + length(data, 1), 0, nil
	case tagAtom, tagLatinAtom, tagString:
		return 3 + length(data, 2), 0, nil
	case tagBinary:
		return 5 + length(data, 4), 0, nil
	case tagSmallBig:
		return 3 + length(data, 1), 0, nil
	case tagLargeBig:
		return 6 + length(data, 4), 0, nil
	case tagSmallTuple:
		return 2, length(data, 1), nil
	case tagLargeTuple:
		return 5, length(data, 4), nil
	case tagList:
		return 5, length(data, 4) + 1, nil // the tail follows the elements
	case tagMap:
		return 5, 2 * length(data, 4), nil
	case tagPid:
		return aroundNode(data, 1, 12)
	case tagReference:
		return aroundNode(data, 3, 4+4*length(data, 2))
	}
	return 0, 0, fmt.Errorf("the Erlang term has the unknown tag %d", data[0])
}

// length reads the number after a tag. If that is cut short it returns 0, and
// the term is still too long for data.
func length(data []byte, width int) uint64 {
	switch {
	case len(data) <= width:
		return 0
	case width == 1:
		return uint64(data[1])
	case width == 2:
		return uint64(be.Uint16(data[1:]))
	}
	return uint64(be.Uint32(data[1:]))
}

// aroundNode measures a term that has a node's name between two runs of bytes.
func aroundNode(data []byte, before, after uint64) (own, children uint64, err error) {
	if uint64(len(data)) <= before || atomStart(data[before]) == 0 {
		return 0, 0, errTruncated
	}
	name, _, err := measure(data[before:])
	return before + name + after, 0, err
}

// atomStart returns where the text of an atom begins, or 0 for another tag.
func atomStart(tag byte) int {
	switch tag {
	case tagSmallAtom, tagSmallLatinAtom:
		return 2
	case tagAtom, tagLatinAtom:
		return 3
	}
	return 0
}

func (t Term) tag() byte {
	if len(t.raw) == 0 {
		return 0
	}
	return t.raw[0]
}

// Exists reports whether t is not the zero Term.
func (t Term) Exists() bool { return len(t.raw) > 0 }

// Atom returns the text of an atom.
func (t Term) Atom() (text []byte, ok bool) {
	start := atomStart(t.tag())
	if start == 0 {
		return nil, false
	}
	return t.raw[start:], true
}

// Is reports whether t is the given atom.
func (t Term) Is(atom string) bool {
	text, ok := t.Atom()
	return ok && string(text) == atom
}

// Binary returns the bytes of a binary.
func (t Term) Binary() (value []byte, ok bool) {
	if t.tag() != tagBinary {
		return nil, false
	}
	return t.raw[5:len(t.raw):len(t.raw)], true
}

// Float returns the value of a float.
func (t Term) Float() (value float64, ok bool) {
	if t.tag() != tagFloat {
		return 0, false
	}
	return math.Float64frombits(be.Uint64(t.raw[1:])), true
}

// magnitude takes apart an integer whose absolute value fits 64 bits.
func (t Term) magnitude() (abs uint64, negative, ok bool) {
	switch t.tag() {
	case tagByte:
		return uint64(t.raw[1]), false, true
	case tagInteger:
		n := int64(int32(be.Uint32(t.raw[1:])))
		return uint64(max(n, -n)), n < 0, true
	case tagSmallBig:
		var digits [8]byte
		if copy(digits[:], t.raw[3:]) == len(t.raw)-3 {
			return binary.LittleEndian.Uint64(digits[:]), t.raw[2] != 0, true
		}
	}
	return 0, false, false
}

// Int returns the value of an integer that fits an int64.
func (t Term) Int() (value int64, ok bool) {
	abs, negative, ok := t.magnitude()
	if negative {
		return -int64(abs), abs <= -math.MinInt64
	}
	return int64(abs), ok && abs <= math.MaxInt64
}

// Uint returns the value of an integer that fits a uint64.
func (t Term) Uint() (value uint64, ok bool) {
	abs, negative, ok := t.magnitude()
	return abs, ok && !negative
}

// next splits a child off bytes that Parse has checked.
func next(children []byte) (child Term, rest []byte) {
	child, rest, _ = cut(children)
	return child, rest
}

// Tuple fills elements from a tuple of just that many.
func (t Term) Tuple(elements []Term) bool {
	if tag := t.tag(); tag != tagSmallTuple && tag != tagLargeTuple {
		return false
	}
	own, arity, _ := measure(t.raw)
	if arity != uint64(len(elements)) {
		return false
	}
	rest := t.raw[own:]
	for i := range elements {
		elements[i], rest = next(rest)
	}
	return true
}

// Record is Tuple for an Erlang record, whose first element is its name.
func (t Term) Record(name string, fields []Term) bool {
	const own = 2
	if t.tag() != tagSmallTuple || int(t.raw[1]) != 1+len(fields) {
		return false
	}
	first, rest := next(t.raw[own:])
	if !first.Is(name) {
		return false
	}
	for i := range fields {
		fields[i], rest = next(rest)
	}
	return true
}

// IsList reports whether t is a proper list. A list of small integers, which
// Erlang encodes as a string, does not count.
func (t Term) IsList() bool {
	if t.tag() != tagList {
		return t.tag() == tagNil
	}
	tail := t.raw[5:]
	for range length(t.raw, 4) {
		_, tail = next(tail)
	}
	return tail[0] == tagNil
}

// Elements yields the elements of a list, and nothing for another term.
func (t Term) Elements() iter.Seq[Term] {
	return func(yield func(Term) bool) {
		if t.tag() != tagList {
			return
		}
		rest := t.raw[5:]
		for range length(t.raw, 4) {
			var element Term
			element, rest = next(rest)
			if !yield(element) {
				return
			}
		}
	}
}

// IsMap reports whether t is a map.
func (t Term) IsMap() bool { return t.tag() == tagMap }

// Pairs yields the keys and values of a map, and nothing for another term.
func (t Term) Pairs() iter.Seq2[Term, Term] {
	return func(yield func(key, value Term) bool) {
		if !t.IsMap() {
			return
		}
		rest := t.raw[5:]
		for range length(t.raw, 4) {
			var key, value Term
			key, rest = next(rest)
			value, rest = next(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

// Get returns what a map has for an atom, or else the zero Term.
func (t Term) Get(atom string) Term {
	for key, value := range t.Pairs() {
		if key.Is(atom) {
			return value
		}
	}
	return Term{}
}
