// Package doctor turns the state of a cluster into findings in plain words: what is
// wrong or at risk, and what to do. A healthy cluster has none.
//
// It is pure. It starts no goroutine and takes no lock.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Severity says whether something is failing now.
type Severity string

// The severities.
const (
	// Critical is a fault that clients meet, or a loss.
	Critical Severity = "critical"
	// Warning is a risk.
	Warning Severity = "warning"
)

// Finding is one thing that needs an operator. Its Code is kept between releases.
type Finding struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	Node     string   `json:"node,omitempty"`
	VHost    string   `json:"vhost,omitempty"`
	Name     string   `json:"name,omitempty"`
	Summary  string   `json:"summary"`
	Advice   string   `json:"advice"`
}

// Cluster is what one node has gathered.
type Cluster struct {
	// Self is that node.
	Self   string
	Now    time.Time
	Nodes  []Node
	Queues []Queue
	Links  []Link
	// UnconsumedAfter is how long a message may wait in a queue with no consumer.
	UnconsumedAfter time.Duration
}

// maxAlike bounds the findings of one code. One more counts the rest.
const maxAlike = 20

// Examine returns the findings, the critical ones first, and causes before their effects.
func Examine(c Cluster) []Finding {
	e := &exam{Cluster: c, findings: []Finding{}, counts: map[string]int{}, rest: map[string]int{}}
	e.checkNodes()
	for i := range c.Queues {
		e.checkQueue(&c.Queues[i])
	}
	for _, l := range c.Links {
		e.checkLink(l)
	}
	for code, at := range e.rest {
		e.findings[at].Summary = fmt.Sprintf("There are %d more like that (%s).", e.counts[code]-maxAlike, code)
	}
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return e.findings
}

type exam struct {
	Cluster
	findings []Finding
	// counts is by code, and rest has the place of the finding that stands for those past maxAlike.
	counts, rest map[string]int
}

func (e *exam) add(f Finding) {
	e.counts[f.Code]++
	switch n := e.counts[f.Code]; {
	case n <= maxAlike:
		e.findings = append(e.findings, f)
	case n == maxAlike+1:
		e.rest[f.Code] = len(e.findings)
		e.findings = append(e.findings, Finding{Severity: f.Severity, Code: f.Code, Advice: "Deal with those above, and ask again."})
	}
}

// count returns "1 message" or "2 messages".
func count[T int | int64](n T, noun string) string {
	return english.Plural(int(n), noun, "")
}
