package cluster

import (
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
)

func isDecided(p *proposal) bool {
	select {
	case <-p.decided:
		return true
	default:
		return false
	}
}

func TestLaterProposalDecidesTheEarlierOnes(t *testing.T) {
	p := newProposals()
	for p.last < 3 {
		p.last++
		p.undecided = append(p.undecided, &proposal{number: p.last, decided: make(chan struct{})})
	}
	lost, applied, later := p.undecided[0], p.undecided[1], p.undecided[2]

	p.applied(p.base+1<<40, 7, nil)
	if isDecided(lost) {
		t.Fatal("another node's proposal decided one of ours")
	}
	p.applied(p.base+2, 8, make([]meta.Result, 1))
	if !isDecided(lost) || lost.index != 0 || lost.unsure {
		t.Errorf("the one that was passed over is %+v", lost)
	}
	if !isDecided(applied) || applied.index != 8 || len(applied.results) != 1 || isDecided(later) {
		t.Errorf("the applied one is %+v, and the next %+v", applied, later)
	}

	p.skipped()
	p.last++ // an empty one
	p.applied(p.base+4, 20, nil)
	if !isDecided(later) || !later.unsure {
		t.Errorf("one that a snapshot may have held is %+v", later)
	}
}
