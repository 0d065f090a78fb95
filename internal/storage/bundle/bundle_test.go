package bundle

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

// drawn is a message as it was added.
type drawn struct {
	envelope.Envelope
	Attributes
	shared bool
}

func draw(seed uint64) (*Bundle, []drawn) {
	random := rand.New(rand.NewPCG(seed, 0))
	origins := [][]byte{nil, nil, []byte("\x01\x01a\x00"), []byte("\x02\x01b\x00")}
	b := New(ID{Run: random.Uint64(), Number: seed}, 0, 0)
	b.Holders = []uint64{1, 3}
	all := make([]drawn, 1+random.IntN(12))
	for i := range all {
		d := &all[i]
		d.Envelope = envelope.Envelope{
			RoutingKey: []byte("key"), Properties: []byte{0, 0}, Body: bytes.Repeat([]byte{byte(i)}, random.IntN(300)),
			Origin: origins[random.IntN(4)], Format: envelope.Format(random.IntN(2)), Death: envelope.Death(random.IntN(3)),
		}
		d.Attributes = Attributes{TTL: random.Int64N(5) - 1, Delay: random.Int64N(3), Priority: uint8(i), Persistent: i%2 == 0}
		var payload *msgstore.SharedPayload
		if d.shared = random.IntN(2) == 0; d.shared {
			payload = new(msgstore.SharedPayload)
		}
		b.Add(&d.Envelope, d.Attributes, payload)
	}
	b.Seal()
	return b, all
}

func encode(b *Bundle) []byte {
	head, rest := b.Encode()
	return slices.Concat(head, rest)
}

func TestEachMessageReadsAloneOnEitherNode(t *testing.T) {
	for seed := range uint64(300) {
		made, want := draw(seed)
		received, err := Decode(encode(made))
		if err != nil || received.ID != made.ID || !reflect.DeepEqual(received.Holders, made.Holders) || received.Len() != len(want) {
			t.Fatalf("seed %d: decoded %+v, %v", seed, received, err)
		}
		for _, b := range []*Bundle{made, received} {
			for i, w := range slices.Backward(want) {
				ref := Ref{Bundle: b, Index: i}
				var m envelope.Envelope
				a := ref.Read(&m)
				same := bytes.Equal(m.AppendHead(nil), w.AppendHead(nil)) || len(w.Origin) == 0 && len(m.Origin) == 0 && m.Death == w.Death
				if !same || a != w.Attributes || !bytes.Equal(m.Body, w.Body) || int(ref.BodySize()) != len(w.Body) {
					t.Fatalf("seed %d: message %d reads as %+v with %+v, want %+v", seed, i, m, a, w)
				}
				if !bytes.Equal(ref.Origin(), w.Origin) || (ref.Shared() != nil) != w.shared {
					t.Fatalf("seed %d: message %d has origin %q and payload %v, want %+v", seed, i, ref.Origin(), ref.Shared(), w)
				}
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	b, _ := draw(1)
	whole := encode(b)
	for _, cut := range []int{0, 1, len(whole) / 2, len(whole) - 1, len(whole)} {
		f.Add(whole[:cut])
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		b, err := Decode(encoded)
		if err != nil {
			return
		}
		for i := range b.Len() {
			ref := Ref{Bundle: b, Index: i}
			var m envelope.Envelope
			if ref.Read(&m); len(m.Body) != int(ref.BodySize()) {
				t.Fatalf("message %d has a body of %d bytes, and was indexed with %d", i, len(m.Body), ref.BodySize())
			}
		}
	})
}

func ofSize(number uint64, size int) *Bundle {
	b := New(ID{Number: number}, 1, size)
	b.Add(&envelope.Envelope{Body: make([]byte, size)}, Attributes{}, nil)
	return b
}

func TestCacheIsBoundedInBytesAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Cache
		for n := range uint64(40) {
			c.Add(ofSize(n, 1<<20))
		}
		if c.Find(ID{Number: 20}) != nil || c.Find(ID{Number: 26}) == nil {
			t.Errorf("it holds %d bundles of 1 MiB, want the last 16 or so", len(c.byID))
		}
		time.Sleep(Lifetime + time.Millisecond)
		c.Add(ofSize(99, 10))
		c.Expire()
		if len(c.byID) != 1 || c.Find(ID{Number: 99}) == nil {
			t.Errorf("it holds %d bundles, want only the fresh one", len(c.byID))
		}
	})
}

func TestABundleThatComesTwiceIsOneObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Cache
		b, _ := draw(7)
		if c.Await(b.ID, time.Second) != nil {
			t.Fatal("it found a bundle that never came")
		}
		awaited := make(chan *Bundle)
		go func() { awaited <- c.Await(b.ID, time.Second) }()
		synctest.Wait()
		first, err := c.Receive(encode(b))
		second, _ := c.Receive(encode(b))
		if got := <-awaited; err != nil || first != second || got != first {
			t.Errorf("its users got %p, %p and %p (error: %v)", first, second, got, err)
		}
	})
}
