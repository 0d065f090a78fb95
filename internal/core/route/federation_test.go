package route

import (
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func TestFederationDropsWhatHasGoneFarEnough(t *testing.T) {
	x, err := New[int](FederationKind, Downstream{Name: "down", VHost: "v", MaxHops: 2}.Arguments())
	if err != nil {
		t.Fatal(err)
	}
	x.Bind("ignored", nil, 1)
	hop := func(name, vhost string) any { return wire.Table{"cluster-name": name, "vhost": vhost} }
	for name, c := range map[string]struct {
		history any
		want    int
	}{
		"not an array":       {"text", 1},
		"one hop":            {[]any{hop("other", "v")}, 1},
		"another vhost":      {[]any{hop("down", "w")}, 1},
		"been there":         {[]any{hop("down", "v")}, 0},
		"two hops":           {[]any{hop("a", "v"), hop("b", "v")}, 0},
		"two malformed hops": {[]any{1, "x"}, 0},
	} {
		m := &Message{Properties: &wire.Properties{Headers: wire.AppendField(nil, ReceivedFrom, c.history)}}
		found := x.Match(m, nil)
		if len(found) != c.want {
			t.Errorf("%s: %d destinations, want %d", name, len(found), c.want)
		}
		if n := testing.AllocsPerRun(10, func() { x.Match(m, found[:0]) }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
	if len(x.Match(&Message{}, nil)) != 1 || x.KeyOnly() {
		t.Error("a message with no headers must pass, and its route must not be reused")
	}
}

func TestFederationChecksItsArguments(t *testing.T) {
	for _, c := range []struct {
		arguments wire.Table
		want      string
	}{
		{nil, "x-max-hops"},
		{wire.Table{"x-max-hops": 0}, "x-max-hops"},
		{wire.Table{"x-max-hops": "1"}, "x-max-hops"},
		{wire.Table{"x-max-hops": 1, "x-downstream-name": 1}, "x-downstream-name"},
	} {
		if _, err := New[int](FederationKind, c.arguments); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want an error about %s", c.arguments, err, c.want)
		}
	}
}
