package msgline_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/base/seeds"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/internal/core/msgline/msglinetest"
)

func decode(t *testing.T, text string) *msgline.Decoded {
	t.Helper()
	d, err := msgline.Decode([]byte(text))
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return d
}

func sameMessage(a, b *msgline.Line) bool {
	return bytes.Equal(a.Exchange, b.Exchange) && bytes.Equal(a.RoutingKey, b.RoutingKey) && bytes.Equal(a.Properties, b.Properties) && bytes.Equal(a.Body, b.Body)
}

func withHeaders(fields []byte) []byte {
	return (&wire.Properties{Flags: wire.FlagHeaders, Headers: fields}).Append(nil)
}

// rewritten sorts the keys and rounds every number to a float64, as jq may.
func rewritten(t *testing.T, text string) string {
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(encoded), ":-0,", ":0,")
}

func TestEveryMessageComesBackByteForByte(t *testing.T) {
	for _, seed := range seeds.Chosen(t, "MSGLINE_SEEDS", seeds.Range(1, 400)) {
		want := msglinetest.Message(seed)
		text := string(msgline.Append(nil, &want))
		if strings.Count(text, "\n") != 1 || printable.JSON(text) != text {
			t.Fatalf("seed %d is not one printable line: %q", seed, text)
		}
		for _, form := range []string{text, rewritten(t, text)} {
			if got := decode(t, form); !sameMessage(&got.Line, &want) || got.Guessed {
				t.Fatalf("seed %d:\n%s\ncame back as\n%s", seed, form, msgline.Append(nil, &got.Line))
			}
		}
	}
}

func TestLineIsAsDocumented(t *testing.T) {
	var headers []byte
	headers = wire.AppendField(headers, "tries", uint8(3))
	headers = wire.AppendField(headers, "id", int64(1<<53+1))
	headers = wire.AppendField(headers, "price", wire.Decimal{Scale: 2, Value: 1250})
	headers = wire.AppendField(headers, "tries", []any{[]byte{0xff}, math.Inf(-1)})
	facts := msgline.Facts{VHost: "/", Queue: "q\xff", Redelivered: true, Arrived: time.UnixMilli(1500).UTC(), User: "ann", Connection: "c"}
	line := msgline.Line{Exchange: []byte("shop"), Properties: withHeaders(headers), Body: []byte("hé\n"), Facts: facts, Extra: []byte(`{"kind":"message"}`)}
	const want = `{"kind":"message","vhost":"/","queue":"q\ufffd","queue_base64":"cf8=","user":"ann","connection":"c","arrived":"1970-01-01T00:00:01.5Z","redelivered":true,` +
		`"exchange":"shop","routing_key":"","properties":{"headers":{"tries":3,"id":9007199254740993,"price":1250e-2}},` +
		`"header_types":[{"name":"tries","type":"uint8"},{"name":"id","type":"int64","exact":"9007199254740993"},{"name":"price","type":"decimal","scale":2},` +
		`{"name":"tries","type":"array","items":[{"type":"bytes"},{"type":"float64"}],"value":[{"base64":"/w=="},"-Inf"]}],"body_size":4,"body":"hé\n"}` + "\n"
	if got := string(msgline.Append(nil, &line)); got != want {
		t.Fatalf("got  %swant %s", got, want)
	}
	if got := decode(t, want); got.Facts != facts || !sameMessage(&got.Line, &line) {
		t.Fatalf("came back as %+v", got)
	}
}

func TestLongBodyIsWrittenAsItIsAppended(t *testing.T) {
	for _, unit := range []string{"a😀é\x00", "\xff\x01"} {
		line := msgline.Line{Properties: []byte{0, 0}, Body: bytes.Repeat([]byte(unit), 20_000)}
		var got bytes.Buffer
		w := bufio.NewWriter(&got)
		msgline.Write(w, &line)
		if err := w.Flush(); err != nil || !bytes.Equal(got.Bytes(), msgline.Append(nil, &line)) {
			t.Errorf("a body of %q differs (%v)", unit, err)
		}
	}
}

func TestEditOfAPlainValueCounts(t *testing.T) {
	got := decode(t, `{"exchange":"new","exchange_base64":"/w==","routing_key":"","body":"","properties":{"headers":{"id":7e0,"f":1.5,"added":2}},"header_types":[
		{"name":"id","type":"int64","exact":"9007199254740993"},{"name":"removed","type":"void"},{"name":"f","type":"float32","exact":"0x7fc00000"}]}`)
	want := wire.AppendField(wire.AppendField(wire.AppendField(nil, "id", int64(7)), "f", float32(1.5)), "added", int64(2))
	if !bytes.Equal(got.Properties, withHeaders(want)) || string(got.Exchange) != "new" || !got.Guessed {
		t.Fatalf("got %s", msgline.Append(nil, &got.Line))
	}
}

func TestHeadersWithoutTypesGetTheUsualOnes(t *testing.T) {
	got := decode(t, `{"exchange":"","routing_key":"","body":"","properties":{"headers":{"a":[1,1.5,"s",true,null,{"base64":"/w=="},{"k":-2}]}}}`)
	want := wire.AppendField(nil, "a", []any{int64(1), 1.5, "s", true, nil, []byte{0xff}, wire.Table{"k": int64(-2)}})
	if !bytes.Equal(got.Properties, withHeaders(want)) || !got.Guessed {
		t.Fatalf("got %s", msgline.Append(nil, &got.Line))
	}
}

func TestUndecodableAndDeepestPropertiesComeBack(t *testing.T) {
	var nested any = []any{}
	for range wire.MaxTableDepth - 2 {
		nested = []any{nested}
	}
	for _, properties := range [][]byte{nil, {0x80, 0}, withHeaders(wire.AppendField(nil, "a", nested)), withHeaders(wire.AppendField(nil, "a", []any{nested}))} {
		want := msgline.Line{Properties: properties}
		if got := decode(t, string(msgline.Append(nil, &want))); !sameMessage(&got.Line, &want) {
			t.Errorf("%x came back as %x", properties, got.Properties)
		}
	}
}

func TestBadLineIsRefusedWithItsCause(t *testing.T) {
	const address = `{"exchange":"","routing_key":"",`
	header := func(value, fieldType string) string {
		return address + `"body":"","properties":{"headers":{"h":` + value + `}},"header_types":[{"name":"h",` + fieldType + `}]}`
	}
	for _, c := range [][2]string{
		{`[1]`, "not a JSON object"},
		{`{`, "cut off"},
		{`{"a" 1}`, "not JSON at byte"},
		{`{} {}`, "after top-level value"},
		{`{"properties":[]}`, "properties cannot be a JSON array"},
		{`{"header_types":[` + strings.Repeat("{},", 1<<19+1) + `{}]}`, "more than 524288 values"},
		{"{\"body\":\"\xe9\"}", "not UTF-8"},
		{`{"exchange":1}`, "exchange cannot be a JSON number"},
		{`{"routing_key":""}`, `"exchange" is missing`},
		{`{"exchange":"` + strings.Repeat("x", 256) + `","routing_key":"","properties":{}}`, "exchange: 256 bytes"},
		{string(msgline.AppendDamage(nil, "bad checksum")), "bad checksum"},
		{string(msgline.Append(nil, &msgline.Line{Body: []byte("ab"), Omitted: 3})), "2 bytes and body_size says 5"},
		{address + `"properties":{}}`, "neither"},
		{address + `"properties":{},"body":"","body_base64":""}`, "both"},
		{address + `"properties":{},"body_base64":"!"}`, "body_base64: illegal"},
		{address + `"properties":{"colour":1},"body":""}`, `no property "colour"`},
		{address + `"properties":{"priority":256},"body":""}`, "properties.priority: 256 is not a whole number from 0 to 255"},
		{address + `"properties":{"expiration":60},"body":""}`, "properties.expiration: 60 is not a string"},
		{header(`128`, `"type":"int8"`), `properties.headers: "h": 128 is not a whole number from -128 to 127`},
		{header(`1.5`, `"type":"int64"`), "1.5 is not a whole number"},
		{header(`1e39`, `"type":"float32"`), "not a float32"},
		{header(`1.234`, `"type":"decimal","scale":2`), "with 2 places"},
		{header(`3e9`, `"type":"decimal","scale":0`), "of 32 bits"},
		{header(`1`, `"type":"int8","value":2`), "only a repeated name"},
		{header(`1`, `"type":"int"`), `no type "int"`},
		{header(`[1,2]`, `"type":"array","items":[{"type":"int8"}]`), "2 items and header_types has 1"},
		{header(strings.Repeat("[", 64)+strings.Repeat("]", 64), `"type":"array"`), "nested more than 64"},
	} {
		if _, err := msgline.Decode([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.200s: got %v, want %q", c[0], err, c[1])
		}
	}
	if _, err := msgline.Decode([]byte(`{"kind":"settle","removes":[]}`)); !errors.Is(err, msgline.ErrNotMessage) {
		t.Errorf("a record of the log: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(8) {
		line := msglinetest.Message(seed)
		f.Add(msgline.Append(nil, &line))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		first, err := msgline.Decode(text)
		if err != nil {
			return
		}
		if !bytes.Contains(text, []byte("undecodable")) && new(wire.Properties).Parse(first.Properties) != nil {
			t.Fatalf("made invalid properties %x", first.Properties)
		}
		first.Facts = msgline.Facts{}
		if second := decode(t, string(msgline.Append(nil, &first.Line))); !sameMessage(&first.Line, &second.Line) {
			t.Fatalf("%+v came back as %+v", first, second)
		}
	})
}

func FuzzPropertiesComeBack(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(msglinetest.Message(seed).Properties)
	}
	f.Fuzz(func(t *testing.T, properties []byte) {
		text := string(msgline.Append(nil, &msgline.Line{Properties: properties}))
		for _, form := range []string{text, rewritten(t, text)} {
			if got := decode(t, form); !bytes.Equal(got.Properties, properties) {
				t.Fatalf("%s came back as %x", form, got.Properties)
			}
		}
	})
}
