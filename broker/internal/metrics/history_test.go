package metrics

import "testing"

func TestHistoryKeepsEachSampleAndOnlyItsDifferences(t *testing.T) {
	var h history[string, int]
	h.set("still", 9)
	values := []int{1, 1, 0, 2, 3, 0}
	var snapshots []*snapshot[string, int]
	for _, value := range values {
		h.set("moving", value)
		h.set("still", 9)
		snapshots = append(snapshots, h.snapshot())
	}
	h.set("moving", 7) // for a sample that is not whole yet
	h.set("moving", 0)
	for i, m := range snapshots {
		if _, copied := m.was["still"]; copied || m.get("still") != 9 || m.get("moving") != values[i] {
			t.Errorf("sample %d has %d and %d, and stores %v", i, m.get("still"), m.get("moving"), m.was)
		}
	}
	if len(h.latest) != 1 {
		t.Errorf("zero values are kept: %v", h.latest)
	}
}
