package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
)

// A body is a stamp followed by noise. The stamp is two big-endian words:
//
//	producer (24 bits)  sequence (40)  |  send time in µs (40)  check (24)
//
// The check covers the other fields and the body's size. The noise is a stretch
// of one fixed random ring, at a place given by the stamp, so verifying it is a
// comparison and any later run can do it.
const (
	stampSize = 16
	mask24    = 1<<24 - 1
	mask40    = 1<<40 - 1
	noiseSize = 8 << 20 // no smaller than the window of common compressors
)

var noise = sync.OnceValue(func() []byte {
	ring := make([]byte, noiseSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(ring) // cannot fail
	return ring
})

// jsonNoise is a ring of records that compress about as real events do.
var jsonNoise = sync.OnceValue(func() []byte {
	rng := rand.New(rand.NewPCG(1, 2))
	states := []string{"created", "paid", "packed", "shipped", "delivered", "returned"}
	countries := []string{"BR", "DE", "FR", "GB", "IN", "JP", "US"}
	ring := make([]byte, 0, noiseSize+1024)
	for n := int64(0); len(ring) < noiseSize; n++ {
		// The arithmetic is ours, so that every Go version makes the same ring.
		pick := func(limit int) uint64 { return rng.Uint64() % uint64(limit) }
		ring = fmt.Appendf(ring, `{"id":"%016x","time":%d,"type":"order.%s","customer":{"id":%d,"country":"%s"},"items":[{"sku":"SKU-%05d","quantity":%d,"price":%d.%02d}]},`,
			rng.Uint64(), 1_700_000_000_000+n*37, states[pick(len(states))], pick(1_000_000), countries[pick(len(countries))],
			pick(20_000), 1+pick(5), pick(300), pick(100))
	}
	return ring[:noiseSize]
})

type stamp struct {
	producer uint32
	sequence uint64
	sent     int64 // µs on the sender's run clock, modulo 2^40
}

func mix(x uint64) uint64 {
	x = (x ^ x>>32) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

func (s stamp) words(size int) (first, second uint64) {
	first = uint64(s.producer)<<40 | s.sequence&mask40
	second = uint64(s.sent) << 24
	return first, second | mix(mix(mix(first)+second)+uint64(size)+1)>>40
}

// noiseStart makes a producer's messages follow each other around the ring, so
// that nothing repeats before the whole ring has been sent.
func (s stamp) noiseStart(size int) uint64 {
	return (mix(uint64(s.producer)) + s.sequence*uint64(size-stampSize)) % noiseSize
}

func (s stamp) fill(body, ring []byte) {
	first, second := s.words(len(body))
	binary.BigEndian.PutUint64(body, first)
	binary.BigEndian.PutUint64(body[8:], second)
	for rest, at := body[stampSize:], s.noiseStart(len(body)); len(rest) > 0; at = 0 {
		rest = rest[copy(rest, ring[at:]):]
	}
}

// verify returns a body's stamp, and whether every byte is as fill left it.
func verify(body, ring []byte) (stamp, bool) {
	if len(body) < stampSize {
		return stamp{}, false
	}
	first := binary.BigEndian.Uint64(body)
	second := binary.BigEndian.Uint64(body[8:])
	s := stamp{producer: uint32(first >> 40), sequence: first & mask40, sent: int64(second >> 24)}
	if _, want := s.words(len(body)); second != want {
		return s, false
	}
	for rest, at := body[stampSize:], s.noiseStart(len(body)); len(rest) > 0; at = 0 {
		n := min(len(rest), noiseSize-int(at))
		if !bytes.Equal(rest[:n], ring[at:][:n]) {
			return s, false
		}
		rest = rest[n:]
	}
	return s, true
}
