package definitions

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// exported stores objects, and returns what export makes of them.
func exported(t *testing.T, export func(*meta.State) Snapshot, objects ...meta.Object) string {
	t.Helper()
	log := meta.NewMemory()
	defer func() { _ = log.Close() }()
	for _, o := range objects {
		results, err := log.Submit(meta.Put(o))
		if err != nil || results[0].Err != nil {
			t.Fatalf("%+v: %v, %+v", o, err, results)
		}
	}
	var snapshot Snapshot
	log.View(func(s *meta.State) { snapshot = export(s) })
	text, err := json.Marshal(snapshot.File())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func everything(s *meta.State) Snapshot { return Export(s, "test") }

// shop has an object of each kind.
func shop() []meta.Object {
	return []meta.Object{
		meta.User{Name: "clerk", PasswordHash: []byte{1, 2}, Algorithm: password.SHA512, Tags: []string{"management"}, Limits: map[string]int{"max-channels": 9}},
		meta.VHost{Name: "shop", Description: "Läden", Tags: []string{"eu"}, DefaultQueueType: "quorum"},
		meta.Permission{User: "clerk", VHost: "shop", Configure: "^$", Write: "w", Read: "r"},
		meta.TopicPermission{User: "clerk", VHost: "shop", Exchange: "sales", Write: "w", Read: "r"},
		meta.Parameter{Name: "zone", Value: json.RawMessage(`{"b": 9007199254740993, "a": 1}`)},
		meta.Parameter{VHost: "shop", Component: "vhost-limits", Name: "limits", Value: json.RawMessage(`{"max-queues":5}`)},
		meta.Policy{VHost: "shop", Name: "ttl", Pattern: "^p", ApplyTo: "queues", Priority: 1, Definition: json.RawMessage(`{"message-ttl":1}`)},
		meta.Policy{VHost: "shop", Name: "cap", Operator: true, ApplyTo: "queues", Definition: json.RawMessage(`{"max-length":3}`)},
		meta.Exchange{VHost: "shop", Name: "sales", Type: "topic", Durable: true, Internal: true},
		meta.Queue{VHost: "shop", Name: "picking", Type: "classic", Durable: true, Arguments: wire.Table{"x-max-length": int64(5)}},
		meta.Binding{VHost: "shop", Source: "sales", Destination: "picking", Key: "b"},
		meta.Binding{VHost: "shop", Source: "sales", Destination: "picking", Key: "a", Arguments: wire.Table{"n": 1.5}},
	}
}

func TestExportSurvivesARoundTrip(t *testing.T) {
	first := exported(t, everything, shop()...)
	writes, report := apply(t, Import{}, first)
	if report.Imported != len(shop()) || len(report.Skipped) > 0 || !strings.Contains(first, "9007199254740993") {
		t.Fatalf("%+v from %s", report, first)
	}
	if second := exported(t, everything, slices.Concat(writes...)...); second != first {
		t.Errorf("first  %s\nsecond %s", first, second)
	}
}

func TestOneVHostCanBeImportedIntoAnother(t *testing.T) {
	first := exported(t, func(s *meta.State) Snapshot { return ExportVHost(s, "test", "shop") }, shop()...)
	writes, report := apply(t, Import{VHost: "copy"}, first)
	objects := append([]meta.Object{meta.VHost{Name: "copy"}}, slices.Concat(writes...)...)
	second := exported(t, func(s *meta.State) Snapshot { return ExportVHost(s, "test", "copy") }, objects...)
	if report.Imported != 7 || len(report.Skipped) > 0 || second != strings.Replace(first, `"shop"`, `"copy"`, 1) {
		t.Errorf("%+v\nfirst  %s\nsecond %s", report, first, second)
	}
}

func TestExportDoesNotDependOnTheOrderOfCreation(t *testing.T) {
	reordered := shop()
	slices.Reverse(reordered[len(reordered)-2:])
	if got, want := exported(t, everything, reordered...), exported(t, everything, shop()...); got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

func TestExportLeavesOutWhatAnImportShouldNotMake(t *testing.T) {
	want := exported(t, everything, shop()...)
	for name, extra := range map[string][]meta.Object{
		"transient queue": {
			meta.Queue{VHost: "shop", Name: "q", Type: "classic"},
			meta.Binding{VHost: "shop", Source: "sales", Destination: "q"},
		},
		"transient exchange": {
			meta.Exchange{VHost: "shop", Name: "x", Type: "fanout"},
			meta.Binding{VHost: "shop", Source: "x", Destination: "picking"},
			meta.Binding{VHost: "shop", Source: "sales", Destination: "x", ToExchange: true},
		},
		"exclusive queue":    {meta.Queue{VHost: "shop", Name: "q", Type: "classic", Durable: true, Owner: 1}},
		"server-named queue": {meta.Queue{VHost: "shop", Name: "amq.gen-1", Type: "classic", Durable: true}},
		"mirroring policy":   {meta.Policy{VHost: "shop", Name: "ha", ApplyTo: "all", Definition: json.RawMessage(`{"ha-mode":"all"}`)}},
		"internal parameter": {meta.Parameter{VHost: "shop", Component: "internal-state", Name: "p", Value: json.RawMessage("1")}},
		"cluster id":         {meta.Parameter{Name: ClusterIDParameter, Value: json.RawMessage(`"id"`)}},
	} {
		if got := exported(t, everything, append(shop(), extra...)...); got != want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestOnlyAChosenClusterNameIsExported(t *testing.T) {
	generated, id := GenerateIdentity("aB3_x9-rest", "host")
	for _, test := range []struct {
		name           string
		listed, marked bool
	}{
		{name: generated},
		{name: "shop", listed: true},
		{name: "siltmq-Europe@mq", listed: true, marked: true},
	} {
		file := exported(t, everything,
			meta.Parameter{Name: ClusterIDParameter, Value: json.RawMessage(strconv.Quote(id))},
			meta.Parameter{Name: meta.ClusterNameParameter, Value: json.RawMessage(strconv.Quote(test.name))})
		listed := strings.Contains(file, `"name":"cluster_name"`)
		marked := strings.Contains(file, chosenNameKey)
		if listed != test.listed || marked != test.marked {
			t.Errorf("%s: %s", test.name, file)
		}
	}
}
