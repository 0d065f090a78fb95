package rabbitmqtest

import (
	"crypto/md5"
	"fmt"
	"hash/crc32"
	"math/big"
	"slices"
	"strings"
	"testing/fstest"
)

// Node is a node's directory with the vhost "/".
type Node struct{ fstest.MapFS }

// The directories of the vhost and of its shared stores.
const (
	VHostDir   = "msg_stores/vhosts/628WB79CIFDYO9LJI6DKMI09L"
	Persistent = VHostDir + "/msg_store_persistent"
	Transient  = VHostDir + "/msg_store_transient"
)

// NewNode returns a node with no queues.
func NewNode() Node {
	n := Node{fstest.MapFS{}}
	n.Append(VHostDir+"/.vhost", []byte("/"))
	return n
}

// Append adds to a file, and makes it if need be.
func (n Node) Append(path string, parts ...[]byte) {
	if n.MapFS[path] == nil {
		n.MapFS[path] = &fstest.MapFile{}
	}
	for _, part := range parts {
		n.MapFS[path].Data = append(n.MapFS[path].Data, part...)
	}
}

// Data returns a file's bytes, to be changed in place.
func (n Node) Data(path string) []byte { return n.MapFS[path].Data }

// Queue adds entries to a queue's directory.
type Queue struct {
	Dir string
	// Next is the sequence number of the next entry.
	Next int
	// Transient and Expires apply to the entries that are added next.
	Transient bool
	Expires   int64

	node Node
}

// Queue makes a queue. A priority's name ends in a zero byte and the priority.
func (n Node) Queue(name string) *Queue {
	sum := md5.Sum([]byte("queue/" + name))
	dir := VHostDir + "/queues/" + strings.ToUpper(new(big.Int).SetBytes(sum[:]).Text(36))
	n.Append(dir+"/.queue_name", []byte("VHOST: /\nQUEUE: "+name+"\nINDEX: v2\n"))
	return &Queue{Dir: dir, node: n}
}

const segmentEntries = 4096

// file returns the path of the present segment's index or store, which it gives a header.
func (q *Queue) file(extension, magic string) string {
	number := q.Next / segmentEntries
	path := fmt.Sprintf("%s/%d.%s", q.Dir, number, extension)
	if q.node.MapFS[path] == nil {
		header := be.AppendUint64([]byte(magic+"\x02"), uint64(number*segmentEntries))
		q.node.Append(path, be.AppendUint64(header, uint64((number+1)*segmentEntries)), make([]byte, 43))
	}
	return path
}

func (q *Queue) add(where byte, key []byte, bodySize int) {
	entry := make([]byte, 32)
	entry[0] = 1
	if !q.Transient {
		entry[1] = 1
	}
	entry[3] = where
	copy(entry[4:], key)
	be.PutUint32(entry[20:], uint32(bodySize))
	be.PutUint64(entry[24:], uint64(q.Expires))
	index := q.file("qi", "RCQI")
	acknowledged := 64 + 32*(q.Next%segmentEntries) - len(q.node.Data(index))
	q.node.Append(index, make([]byte, acknowledged), entry)
	q.Next++
}

// Store adds a term to the queue's own store.
func (q *Queue) Store(term []byte, bodySize int) {
	store := q.file("qs", "RCQS")
	size := be.AppendUint32(nil, uint32(len(term)))
	key := append(be.AppendUint64(nil, uint64(len(q.node.Data(store)))), size...)
	q.node.Append(store, size, be.AppendUint16([]byte{1}, uint16(crc32.ChecksumIEEE(term))), []byte{0}, term)
	q.add(2, key, bodySize)
}

// Put adds Plain messages to the queue's own store.
func (q *Queue) Put(bodies ...string) {
	for _, body := range bodies {
		q.Store(Plain(body), len(body))
	}
}

// Refer adds entries for messages that Record makes.
func (q *Queue) Refer(bodies ...string) {
	for _, body := range bodies {
		id := md5.Sum([]byte(body))
		q.add(1, id[:], len(body))
	}
}

// Record returns a Plain message as a shared store has it. The id is a hash of the body.
func Record(body string) []byte {
	id := md5.Sum([]byte(body))
	term := Plain(body)
	return slices.Concat(be.AppendUint64(nil, uint64(len(id)+len(term))), id[:], term, []byte{255})
}
