package remote

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// deposedBackend purges, and has a successor before it can say so.
type deposedBackend struct {
	Backend
	succeed func()
}

func (b *deposedBackend) PurgeNoted(note leaving.Note, cancel <-chan struct{}) (queue.UndoablePurge, error) {
	_, _ = b.Backend.PurgeNoted(note, cancel) // nobody hears of it
	time.Sleep(time.Second)
	b.succeed()
	return queue.UndoablePurge{}, ErrResigned
}

func TestAnUndoCoversAPurgeWhoseAnswerWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := start(t).(*distant)
		d.Start()
		q := openWrapped(t, d, 1, func(b Backend) Backend {
			return &deposedBackend{Backend: b, succeed: func() { d.server.Offer(1, 1, b, idleHost{}) }}
		})
		purge, err := q.PurgeUndoably(time.Minute)
		if err != nil || purge.Messages != 1 {
			t.Fatalf("the purge is %+v, with the error %v", purge, err)
		}
		page, err := q.Search(queue.Search{Limit: 10, Past: &queue.Past{Purge: purge.At, Rewind: true}})
		if err != nil || page.Rewound != 1 {
			t.Errorf("the undo brought back %d messages, with the error %v", page.Rewound, err)
		}
	})
}
