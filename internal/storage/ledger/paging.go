package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/qindex"
)

// Whoever holds the Writer takes the lock of each queue that it writes to. So a
// disk read under a queue's lock would hold up all queues, and rebuilding an
// index would do so for seconds. Instead a method that needs an index page gives
// up, and its caller calls PageIn, which reads with the lock released.
//
// Start-up and a read-only ledger read at once, since nobody waits for their locks.

// withoutReading runs an operation of a lane that must not read. If it would have to,
// withoutReading reports false and the queue WantsPage.
func (q *Queue) withoutReading(l *lane, operation func() error) (done bool, err error) {
	l.DeferReads(q.defersReads())
	err = operation()
	l.DeferReads(false)
	if err == nil {
		return true, nil
	}
	return false, q.noteMissingPage(err)
}

func (q *Queue) defersReads() bool { return !q.ledger.options.Store.ReadOnly }

// noteMissingPage returns err, unless that only asks for a page.
func (q *Queue) noteMissingPage(err error) error {
	if read, missing := errors.AsType[*qindex.NotLoadedError](err); missing {
		q.missingPage = read
		return nil
	}
	return err
}

func (q *Queue) failUnlessDeferred(err error) {
	if err := q.noteMissingPage(err); err != nil {
		q.ledger.fail(err)
	}
}

// tryWithoutReading is withoutReading for an operation whose only other failure is the store's.
func (q *Queue) tryWithoutReading(l *lane, operation func() error) bool {
	done, err := q.withoutReading(l, operation)
	if err != nil {
		q.ledger.fail(err)
	}
	return done
}

// withPages repeats an operation until it has all its pages. It releases the lock meanwhile.
func (q *Queue) withPages(l *lane, operation func() error) error {
	for {
		done, err := q.withoutReading(l, operation)
		if done || err != nil {
			return err
		}
		if _, err := q.pageIn(true); err != nil {
			return err
		}
	}
}

// WantsPage reports whether a method has given up for lack of an index page since the last PageIn.
func (q *Queue) WantsPage() bool { return q.missingPage != nil }

// PageIn reads that page, and releases the lock meanwhile. Unless it is patient,
// it neither rebuilds a page nor waits for another PageIn. It reports whether the
// method is worth calling again at once.
func (q *Queue) PageIn(patient bool) bool {
	again, err := q.pageIn(patient)
	if err != nil {
		q.ledger.fail(err)
	}
	return again
}

func (q *Queue) pageIn(patient bool) (again bool, err error) {
	read := q.missingPage
	other := q.reading
	if other != nil && !patient {
		return false, nil
	}
	q.missingPage = nil
	if other != nil { // it may well be reading the same page
		q.Unlock()
		<-other
		q.Lock()
		return true, nil
	}
	if read == nil {
		return true, nil
	}
	q.reading = make(chan struct{})
	q.Unlock()
	err = read.Load(patient)
	q.Lock()
	close(q.reading)
	q.reading = nil
	if errors.Is(err, qindex.ErrDamagedPage) {
		q.missingPage = read
		return false, nil
	}
	read.Install()
	q.noteActive()
	return err == nil, err
}

// AwaitPage is a patient PageIn for a caller that holds no lock.
func (q *Queue) AwaitPage() bool {
	q.Lock()
	defer q.Unlock()
	return q.PageIn(true)
}
