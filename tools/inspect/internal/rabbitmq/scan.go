package rabbitmq

import (
	"iter"
)

// Item is an entry of a queue's index, or else a Problem that was met in its
// stead. It is valid until the scan goes on.
type Item struct {
	Queue   *Queue
	Problem *Problem
	Entry

	indexFile, storeFile string
	indexOffset          int64
	scan                 *scan
}

// Place is where a message's record is.
type Place struct {
	// File is relative to the node's directory.
	File         string
	Offset, Size int64
	// Again says that an earlier item of the scan was located at the same record.
	Again bool
}

type scan struct {
	walker
	queues []*Queue
	// stores holds the shared stores of host that have been needed so far.
	host    *vhost
	stores  map[*sharedFiles]*sharedStore
	shared  window
	decoder decoder
}

// Scan yields the entries of the queues, those of each in the order of delivery.
// It reads no store unless an Item is asked to.
func (n *Node) Scan(queues ...*Queue) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		closed := window{files: n.files}
		s := &scan{walker: walker{index: closed, store: closed, visit: yield}, queues: queues, shared: closed}
		s.item.scan = s
		defer s.close()
		defer s.shared.close()
		for _, q := range queues {
			if q.host != s.host {
				s.host = q.host
				s.stores = map[*sharedFiles]*sharedStore{}
			}
			if !s.queue(q) {
				return
			}
		}
	}
}

// sharedStore searches a store of the present vhost, the first time that it is
// needed, for all that the scan's queues have there.
func (s *scan) sharedStore(persistent bool) *sharedStore {
	files := &s.host.transient
	if persistent {
		files = &s.host.persistent
	}
	if store := s.stores[files]; store != nil {
		return store
	}
	store := &sharedStore{sharedFiles: *files, records: map[messageID]sharedRecord{}}
	s.stores[files] = store
	closed := window{files: s.shared.files}
	ids := walker{index: closed, store: closed}
	defer ids.close()
	ids.visit = func(it *Item) bool {
		if it.where == inSharedStore && it.Persistent == persistent {
			store.records[it.key] = sharedRecord{size: it.BodySize}
		}
		return true
	}
	for _, q := range s.queues {
		if q.host == s.host {
			ids.queue(q)
		}
	}
	store.search(&s.shared)
	return store
}

// Locate finds the record of the entry's message.
func (it *Item) Locate() (at Place, p *Problem) {
	switch it.where {
	case inSharedStore:
		at, p = it.scan.sharedStore(it.Persistent).locate(it.key)
	case inQueueStore:
		at.File = it.storeFile
		at.Offset, at.Size = it.storePlace()
		p = findRecord(&it.scan.store, at)
		if p != nil {
			p.at(at.File, at.Offset)
		}
	default:
		p = problem(Missing, "the message was only in memory")
	}
	if p != nil && p.File == "" {
		p.at(it.indexFile, it.indexOffset)
	}
	return at, p
}

// Read returns the entry's message, which is valid as long as the Item.
func (it *Item) Read() (*Message, *Problem) {
	at, p := it.Locate()
	if p != nil {
		return nil, p
	}
	term, p := it.readTerm(at)
	if p == nil {
		p = it.scan.decoder.decode(term)
	}
	if p != nil {
		return nil, p.at(at.File, at.Offset)
	}
	m := &it.scan.decoder.message
	m.Place = at
	return m, nil
}

func (it *Item) readTerm(at Place) ([]byte, *Problem) {
	w := &it.scan.store
	if it.where == inSharedStore {
		w = &it.scan.shared
	}
	if err := w.open(at.File); err != nil {
		return nil, problem(Damaged, "%v", err)
	}
	record, err := w.read(at.Offset, at.Size)
	switch {
	case err != nil:
		return nil, problem(Damaged, "%v", err)
	case it.where == inQueueStore:
		return recordTerm(record)
	case messageID(record[8:]) != it.key: // a running node compacts its files
		return nil, problem(Damaged, "the file changed while it was read")
	}
	return sharedTerm(record), nil
}

// Verify reads the entry's message, and compares it with the entry.
func (it *Item) Verify() *Problem {
	m, p := it.Read()
	if p == nil && int64(len(m.Body)) != int64(it.BodySize) {
		p = problem(Damaged, "the body does not have the size that the index gives").at(it.indexFile, it.indexOffset)
	}
	return p
}
