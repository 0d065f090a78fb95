package varint

import (
	"bytes"
	"math"
	"testing"
)

func TestRoundTrip(t *testing.T) {
	values := []uint64{0, 127, 128, 1 << 32, math.MaxUint64}
	b := Append(Append(nil, values...), math.MaxUint64, Bool(true), Bool(false), 3)
	r := NewReader(append(b, "abcrest"...))
	for _, want := range values {
		if got := r.Uint(); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
	if n, yes, no := r.Int(), r.Bool(), r.Bool(); n != -1 || !yes || no {
		t.Errorf("got %d, %v and %v", n, yes, no)
	}
	// Appending to a view must not overwrite what follows it.
	if view := append(r.Bytes(), '!'); string(view) != "abc!" || string(r.Rest()) != "rest" || r.Failed() {
		t.Errorf("got %q before %q; failed: %v", view, r.Rest(), r.Failed())
	}
}

func TestCountAcceptsWhatJustFits(t *testing.T) {
	r := NewReader([]byte{2, 1, 1, 1, 1, 1, 1})
	if n := r.Count(3); n != 2 || r.Failed() {
		t.Errorf("got %d; failed: %v", n, r.Failed())
	}
}

func TestBadInputFailsAndThenYieldsZeros(t *testing.T) {
	value := func(r *Reader) int { return int(r.Uint()) }
	count := func(r *Reader) int { return r.Count(3) }
	for name, c := range map[string]struct {
		input []byte
		read  func(*Reader) int
	}{
		"empty":           {nil, value},
		"cut short":       {[]byte{0x80}, value},
		"over 64 bits":    {append(bytes.Repeat([]byte{0xFF}, 10), 1, 1), value},
		"too many items":  {[]byte{2, 1, 1, 1, 1, 1}, count},
		"a huge count":    {Append(nil, math.MaxUint64, 1), count},
		"too long a view": {[]byte{3, 1, 1}, func(r *Reader) int { return len(r.Bytes()) }},
	} {
		r := NewReader(c.input)
		if c.read(&r) != 0 || !r.Failed() {
			t.Errorf("%s: accepted", name)
		}
		if r.Uint() != 0 || len(r.Bytes()) != 0 || len(r.Rest()) != 0 || !r.Failed() {
			t.Errorf("%s: reading went on", name)
		}
	}
}
