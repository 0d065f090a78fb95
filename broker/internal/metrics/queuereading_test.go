package metrics

import (
	"testing"

	"github.com/siltmq/siltmq/broker"
)

func TestTheOldestMemberThatCanStandsInForLostQueues(t *testing.T) {
	running := []broker.Node{{Name: "n1", Release: "0.1.0"}, {Name: "n2", Release: "0.10.0"}, {Name: "n3", Release: "0.2.0"}}
	if got := standIn(running); got != "n2" {
		t.Errorf("got %q, want n2", got)
	}
}
