package cluster

import (
	"testing"

	"github.com/siltmq/siltmq/replication/multiraft"
)

const someQueue = 7

// censusOf gives node 1 the first replica of someQueue, node 2 the second, and so on.
func censusOf(positions ...multiraft.Position) *census {
	s := &census{answers: map[uint64]*inventory{}, silent: map[uint64]noAnswer{}}
	for i, p := range positions {
		s.answers[uint64(i+1)] = &inventory{Replicas: map[uint64]multiraft.Position{someQueue: p}}
	}
	return s
}

func TestTheMostAdvancedReplicaIsChosen(t *testing.T) {
	type at = multiraft.Position
	for name, c := range map[string]struct {
		loser, winner at
		loserMayStay  bool
	}{
		"longer":                    {at{Commit: 5, Applied: 5, AppliedTerm: 2, Last: 5, LastTerm: 2}, at{Commit: 4, Last: 6, LastTerm: 2}, true},
		"later term":                {at{Commit: 3, Applied: 3, AppliedTerm: 2, Last: 9, LastTerm: 2}, at{Commit: 3, Last: 4, LastTerm: 3}, true},
		"lacks what is committed":   {at{Commit: 3, Applied: 3, AppliedTerm: 1, Last: 4, LastTerm: 3}, at{Commit: 6, Last: 6, LastTerm: 2}, true},
		"may be of another history": {at{Commit: 4, Applied: 4, AppliedTerm: 2, Last: 4, LastTerm: 2}, at{Commit: 3, Last: 4, LastTerm: 3}, false},
		"has part of a snapshot":    {at{Partial: true}, at{Commit: 3, Last: 3, LastTerm: 2}, false},
	} {
		if first := censusOf(c.loser, c.winner).replicas(someQueue)[0]; first.node != 2 {
			t.Errorf("%s: the other replica was chosen", name)
		}
		if stays := c.loser.Precedes(&c.winner); stays != c.loserMayStay {
			t.Errorf("%s: the other replica may stay: %t", name, stays)
		}
	}
}

func TestAMajorityIsNeededAmongEverySetOfVoters(t *testing.T) {
	// Nodes 1 and 2 answer, 3 is stopped, and the others are no members.
	for name, c := range map[string]struct {
		voters            [][]uint64
		secondVotes, want bool
	}{
		"two of three":           {[][]uint64{{1, 2, 4}}, true, true},
		"one may come back":      {[][]uint64{{1, 3, 4}}, true, true},
		"one forgotten before":   {[][]uint64{{1, 4, 5}}, true, false},
		"half":                   {[][]uint64{{1, 2, 4, 5}}, true, false},
		"one waits for a copy":   {[][]uint64{{1, 2, 4}}, false, false},
		"about to lose it":       {[][]uint64{{1, 2, 4}, {1, 4}}, true, false},
		"cannot commit the cure": {[][]uint64{{1, 4}, {1}}, true, false},
	} {
		s := censusOf(multiraft.Position{Last: 2, Voters: c.voters, Votes: true}, multiraft.Position{Last: 1, Votes: c.secondVotes})
		s.silent[3] = noAnswer{}
		if got := s.hasMajority(someQueue); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
