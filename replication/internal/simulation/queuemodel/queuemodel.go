// Package queuemodel is an at-least-once queue, as a model for porcupine. It has no goroutines and no locks.
package queuemodel

import (
	"slices"

	"github.com/anishathalye/porcupine"
)

// An Action is something that a client does or sees.
type Action int

// The actions.
const (
	Publish Action = iota
	Deliver
	Redeliver
	Ack
	FindEmpty
)

// A Step is the Input of a porcupine.Operation.
type Step struct {
	Action  Action
	Message int
}

// New returns a queue that stored its messages in the given order. It delivers
// only what it has stored, at most once without the redelivered flag, and is
// empty only when all is acknowledged. An acknowledgement may be lost, and a
// deposed leader may still deliver, so a flagged delivery can come at any later
// time. The state has a byte of flags for each stored message.
func New(order []int) porcupine.Model {
	const (
		seen = 1 << iota
		// seenFresh says that it was delivered without the redelivered flag.
		seenFresh
		acked
	)
	places := map[int]int{}
	for place, message := range order {
		places[message] = place
	}
	return porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			flags := []byte(state.(string))
			step := input.(Step)
			place := places[step.Message]
			legal := true
			switch {
			case step.Action == Publish:
				legal = place == len(flags)
				flags = append(flags, 0)
			case step.Action == FindEmpty:
				legal = !slices.ContainsFunc(flags, func(f byte) bool { return f&acked == 0 })
			case place >= len(flags):
				legal = false
			case step.Action == Deliver:
				legal = flags[place]&seenFresh == 0
				flags[place] |= seen | seenFresh
			case step.Action == Redeliver:
				flags[place] |= seen
			case step.Action == Ack:
				legal = flags[place]&seen != 0
				flags[place] |= acked
			}
			return legal, string(flags)
		},
	}
}
