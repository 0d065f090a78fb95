// Package rabbitmqtest builds RabbitMQ's files in memory, for tests that need
// them in states that a real node is hard to catch in. It shares no code with the readers.
package rabbitmqtest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
)

var be = binary.BigEndian

// The Erlang types that Go lacks. A string or []byte is a binary.
type (
	// Atom is an atom.
	Atom string
	// Tuple is a tuple.
	Tuple []any
	// List is a proper list.
	List []any
	// Map holds keys and values in turn.
	Map []any
)

// Encode returns a term in the external format.
func Encode(term any) []byte { return appendTerm([]byte{131}, term) }

func appendTerm(dst []byte, term any) []byte {
	switch v := term.(type) {
	case Atom:
		return append(append(dst, 119, byte(len(v))), v...)
	case bool:
		return appendTerm(dst, Atom(fmt.Sprint(v)))
	case string:
		return append(be.AppendUint32(append(dst, 109), uint32(len(v))), v...)
	case []byte:
		return appendTerm(dst, string(v))
	case float64:
		return be.AppendUint64(append(dst, 70), math.Float64bits(v))
	case int:
		return appendInteger(dst, big.NewInt(int64(v)))
	case uint64:
		return appendInteger(dst, new(big.Int).SetUint64(v))
	case Tuple:
		return appendAll(append(dst, 104, byte(len(v))), v)
	case Map:
		return appendAll(be.AppendUint32(append(dst, 116), uint32(len(v)/2)), v)
	case List:
		if len(v) > 0 {
			dst = appendAll(be.AppendUint32(append(dst, 108), uint32(len(v))), v)
		}
		return append(dst, 106)
	}
	panic(fmt.Sprintf("no Erlang term for %T", term))
}

func appendAll(dst []byte, terms []any) []byte {
	for _, term := range terms {
		dst = appendTerm(dst, term)
	}
	return dst
}

func appendInteger(dst []byte, n *big.Int) []byte {
	switch {
	case n.Sign() >= 0 && n.BitLen() <= 8:
		return append(dst, 97, byte(n.Int64()))
	case n.BitLen() < 32:
		return be.AppendUint32(append(dst, 98), uint32(n.Int64()))
	}
	digits := n.Bytes()
	slices.Reverse(digits)
	return append(append(dst, 110, byte(len(digits)), byte(max(-n.Sign(), 0))), digits...)
}

// Content returns the content of a message, with its properties encoded.
func Content(properties []byte, fragmentsLastFirst ...any) Tuple {
	return Tuple{Atom("content"), 60, Atom("none"), properties, Atom("rabbit_framing_amqp_0_9_1"), List(fragmentsLastFirst)}
}

// Container returns a message that was published to "shop" with the key "order", with more annotations.
func Container(content Tuple, annotations ...any) Tuple {
	return Tuple{Atom("mc"), Atom("mc_amqpl"), content, append(Map{Atom("x"), "shop", Atom("rk"), List{"order", "copy"}}, annotations...)}
}

// Plain returns a persistent message with no other property.
func Plain(body string) []byte { return Encode(Container(Content([]byte{0x10, 0, 2}, body))) }
