package shard

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/broker"
)

func TestShardsAreNamedAndSortedByNumber(t *testing.T) {
	weights, err := ringOf("q", 12, 1, nil)
	must(t, err)
	const want = "q.0 q.1 q.2 q.3 q.4 q.5 q.6 q.7 q.8 q.9 q.10 q.11"
	if got := strings.Join(inOrder(weights), " "); got != want {
		t.Errorf("got %s", got)
	}
	if longest := shardName(strings.Repeat("x", maxName), maxShards-1); len(longest) != 255 {
		t.Errorf("the longest name has %d bytes", len(longest))
	}
}

func TestRingKeepsOldWeightsWithinItsLimits(t *testing.T) {
	for _, test := range []struct {
		name           string
		shards, weight int
		kept, want     map[string]int
		refusal        string
	}{
		{name: "new", shards: 2, weight: 3, want: map[string]int{"q.0": 3, "q.1": 3}},
		{name: "grown", shards: 2, weight: 1, kept: map[string]int{"q.0": 5}, want: map[string]int{"q.0": 5, "q.1": 1}},
		{name: "shrunk", shards: 1, weight: 1, kept: map[string]int{"q.0": 5, "q.1": 5}, want: map[string]int{"q.0": 5}},
		{name: "empty", shards: 0, weight: 1, refusal: "the number of shards must be from 1 to 256, not 0"},
		{name: "too many", shards: 257, weight: 1, refusal: "the number of shards"},
		{name: "weightless", shards: 1, weight: 0, refusal: "a shard's weight"},
		{name: "too heavy in all", shards: 256, weight: 5, refusal: "the sum of the shards' weights"},
	} {
		got, err := ringOf("q", test.shards, test.weight, test.kept)
		if test.refusal != "" {
			wantRefusal(t, err, test.refusal)
		} else if err != nil || !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v, %v", test.name, got, err)
		}
	}
}

func TestReplicasAreSpreadEvenlyOverFitNodes(t *testing.T) {
	for _, test := range []struct {
		name string
		// nodes has a letter for each: Up, Down, or dRained.
		nodes    string
		replicas int
		leaders  map[string]int
		// want has the members of each shard, leader first.
		want []string
	}{
		{name: "alone", replicas: 3, want: []string{"[]"}},
		{name: "each node leads one", nodes: "UUU", replicas: 3, want: []string{"[1 2 3]", "[2 3 1]", "[3 1 2]"}},
		{name: "followers go where there are fewest", nodes: "UUUUU", replicas: 3, want: []string{"[1 2 3]", "[2 4 5]", "[3 4 5]"}},
		{name: "fewer nodes than replicas", nodes: "UU", replicas: 3, want: []string{"[1 2]", "[2 1]"}},
		{name: "unfit nodes are passed over", nodes: "DURU", replicas: 2, want: []string{"[2 4]", "[4 2]", "[2 4]"}},
		{name: "an unfit node follows if it must", nodes: "DUU", replicas: 3, want: []string{"[2 3 1]", "[3 2 1]"}},
		{name: "earlier shards count", nodes: "UUU", replicas: 1, leaders: map[string]int{"1": 2, "2": 1}, want: []string{"[3]", "[2]", "[3]"}},
	} {
		p := &placer{leaders: map[string]int{}, replicas: map[string]int{}}
		maps.Copy(p.leaders, test.leaders)
		for i, state := range test.nodes {
			p.nodes = append(p.nodes, broker.Node{ID: uint64(i + 1), Name: fmt.Sprint(i + 1), Running: state != 'D', Drained: state == 'R'})
		}
		var got []string
		for range test.want {
			got = append(got, fmt.Sprint(p.place(test.replicas)))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}

func TestAResizeHasGiversAndTakersApart(t *testing.T) {
	for _, test := range []struct {
		from, to                int
		givers, takers, leavers string
	}{
		{from: 1, to: 2, givers: "[q.0]", takers: "[q.1]", leavers: "[]"},
		{from: 2, to: 4, givers: "[q.0 q.1]", takers: "[q.2 q.3]", leavers: "[]"},
		{from: 3, to: 2, givers: "[q.2]", takers: "[q.0 q.1]", leavers: "[q.2]"},
		{from: 3, to: 1, givers: "[q.1 q.2]", takers: "[q.0]", leavers: "[q.1 q.2]"},
	} {
		n := startNode(t, test.from)
		n.cluster.setRuns(false)
		n.resize(test.to)
		h := n.read("/", "q").handover
		got := []string{fmt.Sprint(h.Givers()), fmt.Sprint(h.Takers()), fmt.Sprint(h.Leavers())}
		if want := []string{test.givers, test.takers, test.leavers}; !slices.Equal(got, want) {
			t.Errorf("from %d to %d: givers, takers and leavers are %v, want %v", test.from, test.to, got, want)
		}
	}
}
