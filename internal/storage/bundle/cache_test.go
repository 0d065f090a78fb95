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
