package wire

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

var everyType = Table{
	"bool": true, "i8": int8(-8), "u8": uint8(200), "i16": int16(-16), "u16": uint16(60000),
	"i32": int32(-32), "u32": uint32(4e9), "i64": int64(-1 << 40), "f32": float32(1.5), "f64": -2.25,
	"decimal": Decimal{2, -314}, "string": "é", "bytes": []byte{0, 1}, "time": Timestamp(17e8),
	"void": nil, "array": []any{"a", int8(1), []any{}}, "table": Table{"inner": Table{}},
}

func fieldsOf(t Table) []byte { return AppendTable(nil, t)[4:] }

func TestTableRoundTrip(t *testing.T) {
	data, err := everyType.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var got Table
	if err := got.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	clear(data) // the result must own its memory
	if !reflect.DeepEqual(got, everyType) {
		t.Errorf("got %v, want %v", got, everyType)
	}
}

func TestTableEncoding(t *testing.T) {
	got := AppendTable(nil, Table{"b": 1, "a": map[string]any{"s": int16(2)}})
	want := "\x00\x00\x00\x17" + "\x01aF\x00\x00\x00\x05\x01ss\x00\x02" + "\x01bl\x00\x00\x00\x00\x00\x00\x00\x01"
	if string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarshalRefusesWhatItCannotKeep(t *testing.T) {
	for _, table := range []Table{{"a": []any{struct{}{}}}, {strings.Repeat("n", 256): 1}} {
		if _, err := table.MarshalBinary(); err == nil {
			t.Errorf("%v was accepted", table)
		}
	}
}

func TestDepthLimit(t *testing.T) {
	for _, wrap := range []func(any) any{
		func(v any) any { return Table{"t": v} },
		func(v any) any { return []any{v} },
	} {
		for depth, want := range map[int]error{MaxTableDepth: nil, MaxTableDepth + 1: ErrTableDepth} {
			var v any
			for range depth - 1 {
				v = wrap(v)
			}
			table := Table{"top": v}
			if _, err := DecodeTable(fieldsOf(table)); !errors.Is(err, want) {
				t.Errorf("decoding at depth %d: %v, want %v", depth, err, want)
			}
			if _, err := table.MarshalBinary(); !errors.Is(err, want) {
				t.Errorf("marshalling at depth %d: %v, want %v", depth, err, want)
			}
		}
	}
}

func TestMalformedTables(t *testing.T) {
	for _, fields := range []string{"\x05ab", "\x01a", "\x01a?", "\x01aI\x00", "\x01aS\xff\xff\xff\xffx", "\x01aA\x00\x00\x00\x01I"} {
		if _, err := DecodeTable([]byte(fields)); !errors.Is(err, ErrTableSyntax) {
			t.Errorf("%q: %v", fields, err)
		}
	}
}

func TestEqual(t *testing.T) {
	groups := [][]any{ // equal within a group and to nothing else
		{int8(1), uint8(1), int16(1), uint16(1), int32(1), uint32(1), int64(1), 1},
		{int8(-1), int64(-1)}, {uint8(255)}, {float32(1), 1.0}, {math.NaN()}, {true}, {false}, {nil},
		{"1"}, {[]byte("1")}, {Timestamp(1)}, {Decimal{0, 1}}, {[]any{1}, []any{int8(1)}}, {[]any{1, 1}},
		{Table{"a": 1}, map[string]any{"a": uint16(1)}}, {Table{"a": 2}}, {Table(nil), Table{}},
	}
	for i, group := range groups {
		for _, a := range group {
			field, _ := FindField(AppendField(nil, "k", a), "k")
			for j, other := range groups {
				for _, b := range other {
					if Equal(a, b) != (i == j) || field.Equal(b) != (i == j) {
						t.Errorf("%#v and %#v: Equal %v, Field.Equal %v", a, b, Equal(a, b), field.Equal(b))
					}
				}
			}
		}
	}
}

func TestFieldViewsDoNotAllocate(t *testing.T) {
	fields := fieldsOf(everyType)
	allocs := testing.AllocsPerRun(10, func() {
		for name, value := range everyType {
			f, ok := FindField(fields, name)
			if !ok || CheckTable(f.Raw) != nil || f.Type != 'A' && f.Type != 'F' && !f.Equal(value) {
				t.Errorf("field %s: %+v", name, f)
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestLongShortStringIsCutAtARune(t *testing.T) {
	for pad := range 4 {
		s := strings.Repeat("x", pad) + strings.Repeat("😀", 70)
		got, rest, ok := cutShort(appendShort(nil, s))
		if !ok || len(rest) != 0 || len(got) < 252 || !utf8.Valid(got) {
			t.Errorf("pad %d: %q", pad, got)
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add(fieldsOf(everyType))
	f.Add([]byte("\x01aV\x01at\x01"))
	f.Fuzz(func(t *testing.T, fields []byte) {
		table, err := DecodeTable(fields)
		if err != nil {
			return
		}
		for name, value := range table {
			if f, ok := FindField(fields, name); !ok || !f.Equal(value) {
				t.Fatalf("view of %q differs from %v", name, value)
			}
		}
		encoded := fieldsOf(table)
		again, err := DecodeTable(encoded)
		if err != nil || len(encoded) > len(fields) || !Equal(table, again) || !bytes.Equal(encoded, fieldsOf(again)) {
			t.Fatalf("%v came back as %v, %v", table, again, err)
		}
	})
}
