package queuetest

import (
	"strings"

	"github.com/siltmq/siltmq/internal/core/queue"
)

func (s *subject) search(search queue.Search, want string) (page queue.Page, ids []uint64) {
	s.f.Helper()
	search.BodyLimit = queue.Unlimited
	page, err := s.Search(search)
	s.f.is(err, nil)
	var got []string
	for i := range page.Messages {
		got = append(got, label(&page.Messages[i].Delivery))
		ids = append(ids, page.Messages[i].ID)
	}
	s.f.is(strings.Join(got, " "), want)
	return page, ids
}

var searchCases = []contractCase{
	{"a search pages and changes nothing", func(f *fixture) {
		q := f.open(nil)
		q.publish("a1 b1 a2 b2 a3")
		first, _ := q.search(queue.Search{Skip: 1, Limit: 2}, "b1 a2")
		q.publish("late")
		last, _ := q.search(queue.Search{From: first.Next, Ends: first.Ends, Limit: 9}, "b2 a3")
		f.is(last.Next, nil)
		q.drains("a1 b1 a2 b2 a3 late")
	}},
	{"messages are taken ahead, or go back unseen", func(f *fixture) {
		q := f.open(nil)
		q.publish("a1 b1 a2 b2 a3")
		_, ids := q.search(queue.Search{Filter: queue.Filter{Body: []byte("b")}, Limit: 9, Take: true}, "b1 b2")
		q.holds(3, 2)
		f.apply(queue.Batch{Settlements: []queue.Settlement{{Queue: q.Queue, IDs: ids[:1]}, {Queue: q.Queue, Outcome: queue.Unseen, IDs: ids[1:]}}})
		q.drains("a1 a2 b2 a3")
	}},
	{"a message expires behind one that lasts", func(f *fixture) {
		q := f.open(func(s *queue.Settings) { s.DeadLetters = true })
		batch := queue.Batch{Messages: messages("long second forever first", q)}
		batch.Messages[0].TTL = 1 << 30
		batch.Messages[1].TTL = 60
		batch.Messages[3].TTL = 20
		f.apply(batch)
		q.letters.drains("first:expired second:expired")
		q.drains("long forever")
	}},
}
