package meta_test

import (
	"errors"
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// replicated applies encoded batches, as a cluster's member does.
type replicated struct {
	*meta.Memory
	t *testing.T
}

func newReplicated(t *testing.T) replicated {
	r := replicated{meta.NewMemory(), t}
	if err := r.Join(); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r replicated) encode(commands ...meta.Command) (data []byte) {
	r.View(func(s *meta.State) { data, _ = meta.EncodeCommandsAsOf(s.Serial(), commands) })
	return data
}

func (r replicated) apply(data []byte) meta.Result {
	r.t.Helper()
	commands, err := meta.DecodeCommands(data)
	if err != nil {
		r.t.Fatal(err)
	}
	results, err := r.Apply(r.Applied()+1, commands)
	if err != nil {
		r.t.Fatal(err)
	}
	return results[0][len(commands)-1]
}

func TestLateDeletionSparesANewerNamesake(t *testing.T) {
	r, vhost := newReplicated(t), meta.VHost{Name: "v"}
	r.apply(r.encode(meta.Put(vhost)))
	deletion := r.encode(meta.Delete(vhost))
	if !r.apply(deletion).Changed {
		t.Fatal("the vhost that the deletion knew was spared")
	}
	r.apply(r.encode(meta.Put(vhost)))
	if r.apply(deletion).Changed {
		t.Fatal("the deletion took a vhost that was made after it")
	}
}

func TestUnusedExchangeIsSparedOnceItIsBound(t *testing.T) {
	r, x := newReplicated(t), meta.Exchange{VHost: "v", Name: "x", Type: "fanout"}
	binding := meta.Binding{VHost: "v", Source: "x", Destination: "amq.direct", ToExchange: true}
	r.apply(r.encode(meta.Put(meta.VHost{Name: "v"}), meta.Put(x)))
	deletion := r.encode(meta.DeleteUnused(x))
	r.apply(r.encode(meta.Put(binding)))
	if result := r.apply(deletion); result.Changed || !errors.Is(result.Err, meta.ErrInUse) {
		t.Fatalf("deleting a bound exchange gave %+v", result)
	}
	r.apply(r.encode(meta.Delete(binding)))
	if result := r.apply(deletion); !result.Changed {
		t.Fatalf("deleting an unused exchange gave %+v", result)
	}
}
