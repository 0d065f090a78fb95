package etf

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"
)

// show prints a term through every accessor.
func show(t Term, depth int) string {
	var parts []string
	var pair [2]Term
	if depth == 0 {
		return "…"
	} else if text, ok := t.Atom(); ok {
		return string(text)
	} else if data, ok := t.Binary(); ok {
		return fmt.Sprintf("%q", data)
	} else if n, ok := t.Int(); ok {
		return fmt.Sprint(n)
	} else if n, ok := t.Uint(); ok {
		return fmt.Sprint(n)
	} else if x, ok := t.Float(); ok {
		return fmt.Sprint(x)
	} else if t.Record("r", pair[:1]) {
		return "#r{" + show(pair[0], depth-1) + "}"
	} else if t.Tuple(pair[:]) {
		return "{" + show(pair[0], depth-1) + "," + show(pair[1], depth-1) + "}"
	}
	for element := range t.Elements() {
		parts = append(parts, show(element, depth-1))
	}
	for key, value := range t.Pairs() {
		parts = append(parts, show(key, depth-1)+"=>"+show(value, depth-1))
	}
	if t.IsList() || t.IsMap() {
		return fmt.Sprint(parts)
	}
	return "other"
}

// examples lack the version byte.
var examples = map[string]string{
	"a\xff":             "255",
	"b\x80\x00\x00\x00": fmt.Sprint(math.MinInt32),
	"n\x08\x01\x00\x00\x00\x00\x00\x00\x00\x80":     fmt.Sprint(math.MinInt64),
	"n\x08\x01\x01\x00\x00\x00\x00\x00\x00\x80":     "other",
	"n\x08\x00\xff\xff\xff\xff\xff\xff\xff\xff":     fmt.Sprint(uint64(math.MaxUint64)),
	"n\x09\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01": "other",
	"o\x00\x00\x00\x01\x00\x07":                     "other",
	"F\x3f\xf8\x00\x00\x00\x00\x00\x00":             "1.5",
	"d\x00\x02ok":                                   "ok",
	"v\x00\x02ok":                                   "ok",
	"s\x02ok":                                       "ok",
	"m\x00\x00\x00\x02hi":                           `"hi"`,
	"k\x00\x02hi":                                   "other",
	"j":                                             "[]",
	"l\x00\x00\x00\x02a\x01jj":                      "[1 []]",
	"l\x00\x00\x00\x01a\x01a\x02":                   "other",
	"h\x02w\x01ra\x07":                              "#r{7}",
	"i\x00\x00\x00\x02h\x00a\x07":                   "{other,7}",
	"t\x00\x00\x00\x02a\x01jw\x01ka\x02":            "[1=>[] k=>2]",
	"h\x02Xw\x01nIDIDSERICREAa\x07":                 "{other,7}",
	"h\x02Z\x00\x02w\x01nCREAIDIDIDIDa\x07":         "{other,7}",
}

func TestTermsAreReadWholeOrNotAtAll(t *testing.T) {
	for encoded, want := range examples {
		data := []byte("\x83" + encoded + "rest")
		term, rest, err := Parse(data)
		if got := show(term, 9); err != nil || got != want || string(rest) != "rest" {
			t.Errorf("%q gave %s, %q, %v; want %s", encoded, got, rest, err, want)
		}
		for n := range 1 + len(encoded) {
			if _, _, err := Parse(data[:n]); err == nil {
				t.Errorf("%q was accepted", data[:n])
			}
		}
	}
}

func TestHugeLengthsAndDepthsCostNothing(t *testing.T) {
	for _, tag := range "iltmo" {
		if _, _, err := Parse([]byte("\x83" + string(tag) + "\xff\xff\xff\xffjjj")); err == nil {
			t.Errorf("tag %c with a length of 4 Gi was accepted", tag)
		}
	}
	deep := []byte("\x83" + strings.Repeat("h\x01", 1_000_000) + "j")
	allocations := testing.AllocsPerRun(1, func() {
		if _, _, err := Parse(deep); err != nil {
			t.Error(err)
		}
	})
	if allocations > 0 {
		t.Errorf("a deep term took %v allocations", allocations)
	}
}

func TestAnUnknownTagIsNamed(t *testing.T) {
	if _, _, err := Parse([]byte("\x83P\xff\xff\xff\xffcompressed")); err == nil || !strings.Contains(err.Error(), "tag 80") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for encoded := range examples {
		f.Add([]byte("\x83" + encoded))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		term, rest, err := Parse(data)
		if err != nil {
			return
		}
		alone, after, err := Parse(bytes.Clone(data[:len(data)-len(rest)]))
		if err != nil || len(after) > 0 || show(alone, 9) != show(term, 9) {
			t.Errorf("the term depends on what follows it: %s, %s, %v", show(alone, 9), show(term, 9), err)
		}
	})
}
