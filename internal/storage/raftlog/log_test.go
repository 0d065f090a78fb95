package raftlog

import (
	"fmt"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/qindex"
)

type recorder struct{ applied []string }

func (r *recorder) Apply(entry *Stored, command []byte) (Receipt, error) {
	r.applied = append(r.applied, fmt.Sprintf("%q@%d", command, entry.FirstSeq))
	return Receipt{}, nil
}

func bodies(addrs ...uint64) (list []qindex.Entry) {
	for _, addr := range addrs {
		list = append(list, qindex.Entry{Addr: addr})
	}
	return list
}

func TestReplacedEntriesGiveUpTheirBodiesAndTheirNumbers(t *testing.T) {
	l := Log{Group: 1, NextSeq: 10}
	l.Append(Entry{Index: 1, Term: 1, Data: []byte("a")}, bodies(1, 2))
	l.Append(Entry{Index: 2, Term: 1, Data: []byte("b")}, bodies(3))
	var released []qindex.Entry
	l.Truncate(2, func(gone []qindex.Entry) { released = append(released, gone...) })
	l.Append(Entry{Index: 2, Term: 2, Data: []byte("c")}, bodies(4))
	if at, body := l.Find(12); at != 1 || body.Addr != 4 || !slices.Equal(released, bodies(3)) {
		t.Errorf("message 12 is %+v of entry %d, and %v were released", body, at, released)
	}

	m := new(recorder)
	err := l.Apply(2, m, nil)
	if want := []string{`"a"@10`, `"c"@12`}; err != nil || !slices.Equal(m.applied, want) {
		t.Errorf("applied %v: %v", m.applied, err)
	}
	if p := l.Progress; p.Applied != 2 || p.AppliedTerm != 2 || p.Commit != 2 || l.NextSeq != 13 || len(l.Unapplied) != 0 {
		t.Errorf("the log ends as %+v", l)
	}
}

func TestOnlyOrdinaryEntriesOfOrdinaryGroupsHaveCommands(t *testing.T) {
	for _, c := range []struct {
		group uint64
		kind  uint8
		want  string
	}{{1, 0, `"x"@0`}, {1, 1, `""@0`}, {ControlGroup, 0, `""@0`}} {
		l := Log{Group: c.group}
		l.Append(Entry{Index: 1, Type: c.kind, Data: []byte("x")}, nil)
		m := new(recorder)
		if err := l.Apply(1, m, nil); err != nil || m.applied[0] != c.want {
			t.Errorf("%+v: applied %v: %v", c, m.applied, err)
		}
	}
}
