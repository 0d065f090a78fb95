package move

import (
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// repeatingPast has one message, which leaves again as soon as it is rewound. Each search reaches it twice.
type repeatingPast struct {
	*fake
	// kept is the message's number.
	kept    uint64
	rewound int
}

func (p *repeatingPast) Search(s queue.Search) (page queue.Page, err error) {
	for range 2 {
		page = queue.Page{OfPast: true, Ends: s.Ends}
		if s.Ends == nil {
			page.Ends = []uint64{p.kept + 1}
		}
		if s.Limit == 0 {
			page.Next = new(p.kept)
		} else if p.kept < page.Ends[0] {
			p.kept++
			p.rewound++
		}
	}
	return page, nil
}

func TestARepeatedStepRewindsNoMessageTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &repeatingPast{fake: newFake("")}
		config := source.config("id", Request{Action: Rewind})
		config.Source = source
		if _, err := newRegistry(t).Start(config); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if source.rewound != 1 {
			t.Errorf("the message was rewound %d times", source.rewound)
		}
	})
}
