package queuemodel

import (
	"testing"

	"github.com/anishathalye/porcupine"
)

func TestRefusesBadHistories(t *testing.T) {
	for name, c := range map[string]struct {
		legal bool
		steps []Step
	}{
		"redelivered":  {true, []Step{{Publish, 0}, {Deliver, 0}, {Ack, 0}, {Redeliver, 0}, {FindEmpty, 0}}},
		"unflagged":    {false, []Step{{Publish, 0}, {Deliver, 0}, {Deliver, 0}}},
		"out of order": {false, []Step{{Publish, 1}, {Publish, 0}}},
		"invented":     {false, []Step{{Deliver, 0}, {Publish, 0}}},
		"dropped":      {false, []Step{{Publish, 0}, {Deliver, 0}, {FindEmpty, 0}}},
	} {
		var history []porcupine.Operation
		for i, step := range c.steps {
			history = append(history, porcupine.Operation{Input: step, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if legal := porcupine.CheckOperations(New([]int{0, 1}), history); legal != c.legal {
			t.Errorf("%s: legal is %v", name, legal)
		}
	}
}
