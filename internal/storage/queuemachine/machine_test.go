package queuemachine

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
)

// picture is an Order that is drawn with a character for each message: "." is
// ready, "d" has been with a consumer, a digit counts deliveries, "-" is gone
// and "_" was never wanted. One that is kept has the first letter of its cause.
type picture struct {
	cells   []byte
	barrier uint64
	// failures is how many calls of Remove fail before one works.
	failures int
}

func (p *picture) Add(entry *raftlog.Stored, wanted bool) {
	cell := map[bool]string{true: ".", false: "_"}[wanted]
	p.cells = append(p.cells, strings.Repeat(cell, len(entry.Bodies))...)
}

func (p *picture) Advance(seq uint64) error {
	copy(p.cells, bytes.ReplaceAll(p.cells[:seq], []byte("."), []byte("d")))
	return nil
}

func (p *picture) RaiseDeliveries(seq uint64, deliveries uint32) {
	p.cells[seq] = '0' + byte(deliveries)
}

func (p *picture) Remove(from, to uint64, left leaving.Note) error {
	if p.failures > 0 {
		p.failures--
		return errors.New("a page is not in memory")
	}
	for seq := from; seq < to; seq++ {
		if !p.isKept(seq) {
			p.cells[seq] = '-'
			if left.Keeps() {
				p.cells[seq] = strings.ToUpper(left.Why.String())[0]
			}
		}
	}
	return nil
}

func (p *picture) isKept(seq uint64) bool { return 'A' <= p.cells[seq] && p.cells[seq] <= 'Z' }

func (p *picture) Forget(kept *qindex.Set) {
	for seq := range uint64(len(p.cells)) {
		if kept.Has(seq) && p.isKept(seq) {
			p.cells[seq] = '-'
		}
	}
}

func (p *picture) Rewind(first uint64, plan qindex.Plan) error {
	p.cells = append(p.cells[:first], strings.Repeat("_", int(plan.Span()))...)
	for offset, run := range plan.Places {
		copy(p.cells[run.From:], strings.Repeat("-", int(run.Count)))
		copy(p.cells[first+offset:], strings.Repeat(".", int(run.Count)))
	}
	return nil
}

func (p *picture) Purge(from, to uint64, left leaving.Note) error { return p.Remove(from, to, left) }
func (p *picture) OpenBarrier(seq uint64)                         { p.barrier = seq }
func (*picture) AdoptHistory(qindex.History)                      {}

// step is an entry with so many messages, and what the queue and the answer are after it.
type step struct {
	command      Command
	messages     int
	want, answer string
}

func request(boot, seq, floor uint64) raftlog.Request {
	return raftlog.Request{Node: 1, Boot: boot, Seq: seq, Floor: floor}
}

func dropped(seq uint64) (s qindex.Set) {
	s.Add(seq, seq+1)
	return s
}

var scripts = map[string][]step{
	"the example in the package's comment": {
		{messages: 10, want: ".........."},
		{
			command: Command{Removed: []Range{{0, 2}, {3, 4}}, Returned: []Return{{2, 1}}, Dropped: dropped(8)},
			want:    "--1-....-.",
		},
	},
	"a removal in turn shows that the earlier ones were delivered": {
		{messages: 4, want: "...."},
		{command: Command{Dropped: dropped(3)}, want: "...-"},
		{command: Command{Removed: []Range{{2, 3}}}, want: "dd--"},
	},
	"a purge spares what was taken, and what its own entry brings": {
		{messages: 4, want: "...."},
		{command: Command{Purge: true, PurgeFrom: 1}, messages: 1, want: ".---."},
	},
	"what leaves with a note is kept, with its cause, until it is forgotten": {
		{messages: 5, want: "....."},
		{command: Command{Removed: []Range{{0, 3}}, Rejected: []Range{{1, 2}}, Left: leaving.Note{At: 1}}, want: "ARA.."},
		{command: Command{Purge: true, PurgeFrom: 3, Left: leaving.Note{At: 2, Why: leaving.Purged}}, want: "ARAPP"},
		{command: Command{Forget: dropped(0)}, want: "-RAPP"},
	},
	"a rewind takes numbers, and the next entry's messages follow them": {
		{messages: 3, want: "..."},
		{command: Command{Removed: []Range{{0, 3}}, Left: leaving.Note{At: 1}}, want: "AAA"},
		{command: Command{Rewind: qindex.Plan{{From: 0, Count: 1}, {From: 2, Count: 1}}}, want: "-A-._."},
		{command: Command{Epoch: 1}, messages: 1, want: "-A-._.|."},
	},
	"a repeated request adds nothing, and gets its first answer": {
		{command: Command{Request: request(1, 1, 1), Refused: []int{1}}, messages: 1, want: ".", answer: "1 [1]"},
		{command: Command{Request: request(1, 1, 1)}, messages: 2, want: ".__", answer: "1 [1]"},
	},
	"a repeated request still settles": {
		{command: Command{Request: request(1, 1, 1)}, messages: 1, want: ".", answer: "1 []"},
		{command: Command{Request: request(1, 1, 1), Removed: []Range{{0, 1}}}, want: "-", answer: "1 []"},
	},
	"a request behind a lost one waits to be sent again": {
		{command: Command{Request: request(1, 2, 1)}, messages: 1, want: "_"},
		{command: Command{Request: request(1, 1, 1)}, messages: 1, want: "_.", answer: "1 []"},
		{command: Command{Request: request(1, 2, 1)}, messages: 1, want: "_..", answer: "2 []"},
	},
	"a floor passes over requests that their sender has given up": {
		{command: Command{Request: request(1, 1, 1)}, messages: 1, want: ".", answer: "1 []"},
		{command: Command{Request: request(1, 9, 9)}, messages: 1, want: "..", answer: "9 []"},
	},
	"a node that restarts counts from the start": {
		{command: Command{Request: request(1, 1, 1)}, messages: 1, want: ".", answer: "1 []"},
		{command: Command{Request: request(2, 1, 1)}, messages: 1, want: "..", answer: "1 []"},
	},
	"only a later epoch moves the barrier": {
		{messages: 2, want: ".."},
		{command: Command{Epoch: 2}, messages: 1, want: "..|."},
		{command: Command{Epoch: 2}, messages: 1, want: "..|.."},
		{command: Command{Epoch: 3}, want: "....|"},
	},
}

// Each script must end the same if applying stops for pages, and if the state is saved and restored at each step.
func TestScripts(t *testing.T) {
	for name, script := range scripts {
		for _, disturbed := range []bool{false, true} {
			order := new(picture)
			m := &Machine{Order: order}
			log := raftlog.Log{Group: 1}
			for i, s := range script {
				if disturbed {
					order.failures = 2
					saved := varint.NewReader(m.Append(nil))
					m.Restore(ReadState(&saved))
				}
				log.Append(raftlog.Entry{Index: uint64(i + 1), Data: s.command.Append(nil)}, make([]qindex.Entry, s.messages))
				answer := ""
				for log.Progress.Applied <= uint64(i) {
					_ = log.Apply(uint64(i+1), m, func(r raftlog.Receipt) { answer += fmt.Sprint(r.Seq, r.Refused) })
				}
				got := string(order.cells)
				if order.barrier > 0 {
					got = got[:order.barrier] + "|" + got[order.barrier:]
				}
				if got != s.want || answer != s.answer {
					t.Errorf("%s, disturbed %t: step %d leaves %q and answers %q, want %q and %q", name, disturbed, i, got, answer, s.want, s.answer)
				}
			}
		}
	}
}
