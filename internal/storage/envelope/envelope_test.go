package envelope

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
)

var someOrigin = (&Origin{Arrived: time.UnixMilli(5), User: "u", Connection: "c"}).Append(nil)

func sample() Envelope {
	return Envelope{Exchange: []byte("x"), RoutingKey: []byte("k"), HiddenKeys: []byte{}, Properties: []byte("p"), Body: []byte("body")}
}

// These bytes follow docs/format. Changing them takes a new format version.
func TestEncodings(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Envelope)
		head   string
	}{
		"plain":                 {func(*Envelope) {}, "\x01x\x01k\x00\x01p"},
		"plain and died":        {func(e *Envelope) { e.Death = Died }, "\x01x\x01k\x02t\x00\x01p"},
		"plain and rekeyed":     {func(e *Envelope) { e.Death = Rekeyed }, "\x01x\x01k\x02t\x01\x01p"},
		"died with its keys":    {func(e *Envelope) { e.Death, e.HiddenKeys = Died, []byte("V") }, "\x01x\x01k\x03t\x00V\x01p"},
		"plain with recipients": {func(e *Envelope) { e.Recipients = []byte{7} }, "\x01x\x01k\x14x\x00\x00\x00\x0f\x00delivered to\x00\x07\x01p"},
		"with an origin":        {func(e *Envelope) { e.Origin = someOrigin }, "\x80\x02\x05\x05\x01u\x01c\x01x\x01k\x00\x01p"},
		"with everything": {
			func(e *Envelope) { e.Origin, e.Death, e.Format, e.Recipients = someOrigin, Rekeyed, 255, []byte{7} },
			"\xf8\x41\x05\x05\x01u\x01c\x01x\x01k\x00\x01\x07\x01p",
		},
	} {
		want := sample()
		c.change(&want)
		head := want.AppendHead(nil)
		var got Envelope
		if string(head) != c.head || !got.Decode(append(head, want.Body...)) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: the head is %q, and reads as %+v", name, head, got)
		}
	}
}

func TestALinkReachesAnyOffsetAndTakesTheSameRoom(t *testing.T) {
	m := sample()
	for _, want := range []Link{{}, {Offset: 1<<28 - 1, Size: 4095}} {
		payload := m.AppendLinkedHead(nil, want)
		var back Envelope
		if got, linked := LinkOf(payload); !linked || got != want || len(payload) != 14 || !back.Decode(payload) || back.Origin != nil {
			t.Errorf("%+v came back as %+v, in %d bytes", want, got, len(payload))
		}
		if new(Sequence).Decode(payload, &back) {
			t.Error("a link was taken from another node")
		}
	}
}

func TestASequenceSpellsAnOriginOutOnlyWhenItChanges(t *testing.T) {
	other := (&Origin{User: "other"}).Append(nil)
	origins := [][]byte{someOrigin, someOrigin, nil, someOrigin, other, other}
	var out, in Sequence
	var spelt []bool
	for _, origin := range origins {
		m := sample()
		m.Origin = origin
		payload := append(out.AppendHead(nil, &m), m.Body...)
		spelt = append(spelt, HasInlineOrigin(payload))
		var got Envelope
		if !in.Decode(payload, &got) || !reflect.DeepEqual(got, m) {
			t.Errorf("%+v came back as %+v", m, got)
		}
		if origin != nil && !HasInlineOrigin(payload) && (got.Decode(payload) || new(Sequence).Decode(payload, &got)) {
			t.Error("a repeated origin was taken out of its sequence")
		}
	}
	if want := []bool{true, false, false, false, true, false}; !slices.Equal(spelt, want) {
		t.Errorf("spelt out: %v", spelt)
	}
}

func TestANewArrivalKeepsThePublisher(t *testing.T) {
	later := time.UnixMilli(1_800_000_000_123).UTC()
	if got := DecodeOrigin(AppendArrival(nil, someOrigin, later)); got != (Origin{Arrived: later, User: "u", Connection: "c"}) {
		t.Errorf("got %+v", got)
	}
	if got := DecodeOrigin(AppendArrival(nil, nil, later)); got != (Origin{Arrived: later}) {
		t.Errorf("without an earlier one, got %+v", got)
	}
}

func TestLongNamesAreCutToFit(t *testing.T) {
	long := strings.Repeat("n", 1000)
	encoded := (&Origin{Arrived: time.UnixMilli(math.MaxInt64), User: long, Connection: long}).Append(nil)
	if got := DecodeOrigin(encoded); len(encoded) > MaxOriginSize || got.User != long[:255] {
		t.Errorf("%d bytes hold %+v", len(encoded), got)
	}
}

func TestAClientsKeysCannotPassForAMark(t *testing.T) {
	m := sample()
	m.HiddenKeys = CleanKeys([]byte("t\x00t\x01Vx\x00\x00\x00\x0f\x00delivered to\x00\x07"))
	var got Envelope
	if !got.Decode(m.AppendHead(nil)) || got.Death != Alive || got.Recipients != nil || string(got.HiddenKeys) != "V" {
		t.Errorf("got %+v", got)
	}
}

func TestTheShortCutDecodesAsTheLongWayDoes(t *testing.T) {
	for _, length := range []int{0, 1, 127, 128, 300} {
		m := sample()
		m.Properties = make([]byte, length)
		whole := append(m.AppendLinkedHead(nil, Link{}), m.Body...)
		for end := range len(whole) + 1 {
			var quick, slow Envelope
			in := varint.NewReader(whole[:end])
			slow.readHead(&in)
			slow.Body = in.Rest()
			if ok := quick.Decode(whole[:end]); ok == in.Failed() || ok && !reflect.DeepEqual(quick, slow) {
				t.Fatalf("%d of %d bytes read as %+v and as %+v", end, len(whole), quick, slow)
			}
		}
	}
}
