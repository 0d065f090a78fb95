package federation

import (
	"math"
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// FuzzUpstream reads a value both as an upstream and as a set of them.
func FuzzUpstream(f *testing.F) {
	f.Add([]byte(`{"uri":["amqp://u:p@h/v"],"exchange":"x","ack-mode":"no-ack","prefetch-count":10,"max-hops":2,"expires":5,"trust-user-id":true}`))
	f.Add([]byte(`[{"upstream":"a","queue":"q","message-ttl":0},{"upstream":"b"}]`))
	f.Fuzz(func(t *testing.T, value []byte) {
		p := meta.Parameter{VHost: "/", Name: "p", Value: value}
		if u, err := parseUpstream(p); err == nil && (len(u.uris) == 0 || u.maxHops < 1 || u.prefetch < 0 || u.prefetch > math.MaxUint16) {
			t.Fatalf("accepted %+v", u)
		}
		members, _ := parseSet(p)
		for _, m := range members {
			if err := new(upstream).override(m.overrides); err != nil || m.name == "" {
				t.Fatalf("accepted member %q: %v", m.name, err)
			}
		}
	})
}
