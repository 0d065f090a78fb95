package remote

import (
	"encoding/json"
	"testing"
)

// Both ends of every other test share these types, so only this one sees a key change.
func TestFramesKeepTheKeysOfTheFirstRelease(t *testing.T) {
	attach := call{ID: 1, Queue: 2, OfferID: 3, Op: opAttach, Consumers: []subscription{{ID: 4, Outstanding: []uint64{5}}}}
	for want, frame := range map[string]any{
		`{"ID":1,"Queue":2,"Epoch":3,"Op":"attach","Consumers":[{"ID":4,"Exclusive":false,"Priority":0,"Prefetch":0,"Held":[5]}]}`: attach,
		`{"Queue":2,"Epoch":3,"Term":4,"Announced":true,"Report":null}`:                                                            update{Queue: 2, OfferID: 3, Term: 4, Announced: true},
	} {
		if got, err := json.Marshal(frame); err != nil || string(got) != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}
