package bundle_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

func TestCacheKeepsALargeBundleLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := bundle.New(bundle.ID{Run: 1, Number: 1}, 0, 0)
		b.Add(&envelope.Envelope{Body: make([]byte, 32<<20)}, bundle.Attributes{}, nil)
		var c bundle.Cache
		c.Add(b)
		for _, kept := range []bool{true, false} {
			time.Sleep(bundle.Lifetime + time.Second)
			c.Expire()
			if found := c.Find(b.ID) != nil; found != kept {
				t.Errorf("after %v it is kept: %t, want %t", time.Since(b.Arrived), found, kept)
			}
		}
	})
}

func TestOnlyLargeBundlesPushALargeOneOut(t *testing.T) {
	var c bundle.Cache
	body := make([]byte, 17<<20)
	var last uint64
	add := func(size int) bundle.ID {
		last++
		b := bundle.New(bundle.ID{Run: 1, Number: last}, 1, size)
		b.Add(&envelope.Envelope{Body: body[:size]}, bundle.Attributes{}, nil)
		return c.Add(b).ID
	}
	large := add(len(body))
	small := add(1 << 20)
	for range 17 {
		add(1 << 20)
	}
	if c.Find(large) == nil || c.Find(small) != nil {
		t.Error("small bundles should push out the oldest small one, and not the large one")
	}
	add(len(body))
	if c.Find(large) != nil {
		t.Error("it keeps two bundles that are each over its bound")
	}
}
