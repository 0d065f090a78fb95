package meta

import (
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
)

// Release 0.1 writes the objects and the header, and leaves the lineage as it is.
func TestIDsThatRelease01ReservedAreUnsure(t *testing.T) {
	path := filepath.Join(t.TempDir(), "definitions.db")
	run := func(work func(Replica)) Lineage {
		l, err := OpenLocal(path)
		same(t, err, nil)
		work(l)
		same(t, l.Close(), nil)
		s, err := ReadLocal(path)
		same(t, err, nil)
		return s.Lineage()
	}
	a, b := Queue{VHost: "/", Name: "a", Durable: true}, Queue{VHost: "/", Name: "b", Durable: true}
	same(t, run(func(l Replica) {
		put(t, l, VHost{Name: "/"}, a, b)
		submit(t, l, Delete(b))
	}), Lineage{LastQueueID: 2})

	db, err := openBolt(path, false)
	same(t, err, nil)
	same(t, db.Update(func(tx *bbolt.Tx) error { return tx.DeleteBucket(lineageBucket) }), nil)
	same(t, db.Close(), nil)

	same(t, run(func(l Replica) {
		same(t, Continue(l, "id", 7, 5000), nil)
		put(t, l, b)
	}), Lineage{ID: "id", Starts: 7, LastQueueID: 5001, UnsureAfter: 1, UnsureThrough: queueIDBlock})
}
