package rabbitmq

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	fake "github.com/siltmq/siltmq/tools/inspect/internal/rabbitmqtest"
)

func open(t testing.TB, files fs.FS) *Node {
	t.Helper()
	n, err := Open(files)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// read returns the start of each body, or the kind of its problem in brackets.
func read(n *Node, queues ...*Queue) (got []string) {
	for item := range n.Scan(queues...) {
		var m *Message
		p := item.Problem
		if p == nil {
			m, p = item.Read()
		}
		if p != nil {
			got = append(got, "["+string(p.Kind)+"]")
		} else {
			got = append(got, string(m.Body[:min(len(m.Body), 8)]))
		}
	}
	return got
}

func want(t *testing.T, files fs.FS, bodies string) {
	t.Helper()
	n := open(t, files)
	if got := strings.Join(read(n, n.Queues...), " "); got != bodies {
		t.Errorf("read %q, want %q", got, bodies)
	}
}

func TestMessagesComeByPriorityAndThenInOrder(t *testing.T) {
	node := fake.NewNode()
	low := node.Queue("q\x00\x00")
	low.Next = 2*4096 + 4095
	low.Put("d", "e")
	low.Next = 10 * 4096 // "10.qi" sorts before "2.qi"
	low.Put("f")
	node.Queue("q\x00\x0a").Put("b") // this priority is a newline
	node.Queue("q\x00\xff").Put("a")
	node.Queue("q\x00\x01").Refer("c")
	node.Append(fake.Persistent+"/0.rdq", fake.Record("c"))
	want(t, node, "a b c d e f")
	if queues := open(t, node).Queues; len(queues) != 1 || queues[0].Name != "q" || queues[0].VHost != "/" {
		t.Errorf("the queues are %+v", queues)
	}
}

func TestAQueueIsFoundThoughItsNameIsDamaged(t *testing.T) {
	node := fake.NewNode()
	node.Queue("q\x00\x00").Put("b")
	high := node.Queue("q\x00\x01")
	high.Put("a")
	node.Data(high.Dir + "/.queue_name")[len("VHOST: /\nQUEUE: ")] = 'r'
	delete(node.MapFS, fake.VHostDir+"/.vhost")
	want(t, node, "[damaged] a b")
	n := open(t, node)
	if got := read(n, n.Find("/", "q")); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("by its name, the queue has %q", got)
	}
	if q := n.Find("/", "#"+path.Base(high.Dir)); q == nil || q.VHost != "/" || n.Find("/", "r") != nil {
		t.Errorf("by its directory, the queue is %+v", q)
	}
}

func TestTheSharedStoreIsReadInEveryStateOfCompaction(t *testing.T) {
	a, b, c := fake.Record("a"), fake.Record("b"), fake.Record("c")
	dead := fake.Record(strings.Repeat("dead", 50))
	// The size in this stump leads to the end marker of b.
	stump := slices.Concat(be.AppendUint64(nil, uint64(18+len(a)+len(b)-1)), dead[8:26])
	spoilt := bytes.Clone(c)
	spoilt[27] = 0
	for name, parts := range map[string][][]byte{
		"untouched":                         {dead, a, b, dead, c},
		"holes":                             {make([]byte, 3), a, make([]byte, 3*readAhead), b, {0}, c},
		"a copy that is half made":          {c[:40], make([]byte, len(c)), a, b, c},
		"a copy that is spoilt":             {spoilt, a, b, c},
		"a copy and its original":           {c, a, b, c},
		"remains of records":                {dead[9:], a, dead[:30], b, c, dead[:50]},
		"a stump that spans other messages": {stump, a, b, c},
	} {
		t.Run(name, func(t *testing.T) {
			node := fake.NewNode()
			node.Queue("q").Refer("a", "b", "c")
			node.Append(fake.Persistent+"/0.rdq", parts...)
			want(t, node, "a b c")
		})
	}
}

func TestARecordIsFoundWhereverABlockEnds(t *testing.T) {
	record := fake.Record("a")
	for before := range len(record) + 1 {
		node := fake.NewNode()
		node.Queue("q").Refer("a")
		node.Append(fake.Persistent+"/0.rdq", make([]byte, readAhead-before), record)
		want(t, node, "a")
	}
}

func TestABodyThatLooksLikeARecordIsNotTakenForOne(t *testing.T) {
	forged := fake.Record("b")
	forged[bytes.Index(forged, []byte("\x00\x01b"))+2] = 'X'
	carrier := "carrier:" + string(forged)
	large := strings.Repeat("large...", smallRecordSize/8)
	node := fake.NewNode()
	node.Queue("q").Refer(carrier, "b", large)
	node.Append(fake.Persistent+"/9.rdq", fake.Record(carrier), fake.Record("b"))
	node.Append(fake.Persistent+"/10.rdq", fake.Record(large))
	want(t, node, "carrier: b large...")
}

func TestTransientMessagesHaveTheirOwnStore(t *testing.T) {
	node := fake.NewNode()
	q := node.Queue("q")
	q.Transient = true
	q.Refer("a", "b")
	node.Append(fake.Transient+"/0.rdq", fake.Record("a"))
	node.Append(fake.Persistent+"/0.rdq", fake.Record("b"))
	want(t, node, "a [missing]")
}

// mixed returns a queue of a to f, with c and d in the shared store.
func mixed() (node fake.Node, index, store, shared string) {
	node = fake.NewNode()
	q := node.Queue("q")
	q.Put("a", "b")
	q.Refer("c", "d")
	q.Put("e", "f")
	shared = fake.Persistent + "/0.rdq"
	node.Append(shared, fake.Record("c"), fake.Record("d"))
	return node, q.Dir + "/0.qi", q.Dir + "/0.qs", shared
}

func TestDamageCostsOnlyTheMessagesThatItTouches(t *testing.T) {
	_, index, store, shared := mixed()
	const second = fileHeaderSize + entrySize
	write := func(file string, offset int, data string) func(fake.Node) {
		return func(n fake.Node) { copy(n.Data(file)[offset:], data) }
	}
	shorten := func(file string, by int) func(fake.Node) {
		return func(n fake.Node) { n.MapFS[file].Data = n.Data(file)[:len(n.Data(file))-by] }
	}
	remove := func(file string) func(fake.Node) { return func(n fake.Node) { delete(n.MapFS, file) } }
	add := func(name, data string) func(fake.Node) {
		return func(n fake.Node) { n.Append(path.Dir(index)+"/"+name, []byte(data)) }
	}
	for name, c := range map[string]struct {
		damage func(fake.Node)
		want   string
	}{
		"an entry that recovery cleared": {write(index, second, "\x00"), "a c d e f"},
		"an entry's status":              {write(index, second, "\x03"), "a [damaged] c d e f"},
		"an entry's offset":              {write(index, second+4, "\xff"), "a [missing] c d e f"},
		"an entry's size":                {write(index, second+15, "\x01"), "a [damaged] c d e f"},
		"an entry for memory":            {write(index, second+3, "\x00"), "a [missing] c d e f"},
		"half an entry":                  {shorten(index, 9), "a b c d e [damaged]"},
		"the index's magic word":         {write(index, 0, "X"), "[damaged] a b c d e f"},
		"a later index":                  {write(index, 4, "\x03"), "[unsupported]"},
		"a later store":                  {write(store, 4, "\x03"), "[unsupported]"},
		"no index":                       {remove(index), "[missing]"},
		"a byte of the store":            {write(store, 100, "X"), "[damaged] b c d e f"},
		"a hole in the store":            {write(store, 64, strings.Repeat("\x00", 8)), "[missing] b c d e f"},
		"a torn store":                   {shorten(store, 1), "a b c d e [missing]"},
		"no store":                       {remove(store), "[missing] [missing] c d [missing] [missing]"},
		"a shared record's size":         {write(shared, 0, "\xff"), "a b [damaged] d e f"},
		"a shared record's term":         {write(shared, 27, "\x00"), "a b [damaged] d e f"},
		"a torn shared store":            {shorten(shared, 1), "a b c [missing] e f"},
		"no shared store":                {remove(shared), "a b [missing] [missing] e f"},
		"a pipe for a store":             {func(n fake.Node) { n.MapFS[shared].Mode = fs.ModeNamedPipe }, "a b [damaged] [damaged] e f"},
		"an empty journal of version 1":  {add("journal.jif", ""), "a b c d e f"},
		"an index of version 1":          {add("0.idx", "x"), "[unsupported] a b c d e f"},
		"a file of an unknown kind":      {add("0.qx", "x"), "[unsupported] a b c d e f"},
	} {
		t.Run(name, func(t *testing.T) {
			node, _, _, _ := mixed()
			c.damage(node)
			want(t, node, c.want)
		})
	}
}

// badSector fails the reads of one file from 8 KiB to 12 KiB.
type badSector struct {
	fs.FS
	path string
}

type badFile struct{ fs.File }

func (b badSector) Open(path string) (fs.File, error) {
	file, err := b.FS.Open(path)
	if path == b.path {
		file = badFile{file}
	}
	return file, err
}

func (b badFile) ReadAt(p []byte, offset int64) (int, error) {
	const from, to = 8 << 10, 12 << 10
	if offset >= to || offset+int64(len(p)) <= from {
		return b.File.(io.ReaderAt).ReadAt(p, offset)
	}
	n, _ := b.File.(io.ReaderAt).ReadAt(p[:max(from-offset, 0)], offset)
	return n, errors.New("input/output error")
}

func TestMessagesAroundABadSectorAreRead(t *testing.T) {
	node := fake.NewNode()
	node.Queue("q").Refer("a", "b", "c")
	shared := fake.Persistent + "/0.rdq"
	node.Append(shared, fake.Record("a"), make([]byte, 9000), fake.Record("b"), make([]byte, 4000), fake.Record("c"))
	want(t, badSector{node, shared}, "a [damaged] c")
}

func TestADamagedSizeAllocatesNothing(t *testing.T) {
	const size = 16 << 20
	node, index, store, shared := mixed()
	// Each false size lies within its file, and the shared one leads to an end marker.
	node.Append(store, make([]byte, size))
	node.Append(shared, bytes.Repeat([]byte{endMarker}, size))
	be.PutUint32(node.Data(index)[fileHeaderSize+12:], size)
	be.PutUint64(node.Data(shared), size)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	want(t, node, "[damaged] b [damaged] d e f")
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
		t.Errorf("reading allocated %d bytes", allocated)
	}
}

func TestVerifyComparesABodyWithItsEntry(t *testing.T) {
	node := fake.NewNode()
	node.Queue("q").Store(fake.Plain("four"), 5)
	n := open(t, node)
	var problems []*Problem
	for item := range n.Scan(n.Queues...) {
		problems = append(problems, item.Verify())
	}
	if len(problems) != 1 || problems[0] == nil || problems[0].Kind != Damaged {
		t.Errorf("found %v", problems)
	}
}

const quorumConfig = "#{machine => {module,rabbit_fifo,#{queue_resource =>\n {resource,<<\"a\\\"b\">>,queue,\n <<230,151,\n 165>>}}}}."

func TestOtherStoresAreNamed(t *testing.T) {
	node := fake.NewNode()
	node.Append("quorum/rabbit@host/A/config", []byte(quorumConfig))
	for _, file := range []string{
		"quorum/rabbit@host/B/1.segment", "quorum/rabbit@host/1.wal", "stream/C/0.segment", "coordination/rabbit@host/D/config",
		"rabbit_delayed_messagerabbit@host.DCD", "rabbit_delayed_messagerabbit@host_index.DCD",
	} {
		node.Append(file)
	}
	others := []Other{
		{Type: "quorum", File: "quorum/rabbit@host/A", VHost: `a"b`, Name: "日"}, {Type: "quorum", File: "quorum/rabbit@host/B"},
		{Type: "stream", File: "stream/C"}, {Type: "delayed", File: "rabbit_delayed_messagerabbit@host.DCD"},
	}
	if got := open(t, node).Others; !slices.Equal(got, others) {
		t.Errorf("found %+v", got)
	}
}

// FuzzDirectory reads whatever files it is given. Every item must be a message or a problem with a place.
func FuzzDirectory(f *testing.F) {
	seed, index, store, shared := mixed()
	name := path.Dir(index) + "/.queue_name"
	f.Add(seed.Data(index), seed.Data(store), seed.Data(shared), seed.Data(name), []byte(quorumConfig))
	f.Fuzz(func(t *testing.T, indexData, storeData, sharedData, nameData, config []byte) {
		n := open(t, fstest.MapFS{
			index: {Data: indexData}, store: {Data: storeData}, shared: {Data: sharedData}, name: {Data: nameData}, "quorum/n/q/config": {Data: config},
		})
		for item := range n.Scan(n.Queues...) {
			p := item.Problem
			if p == nil {
				p = item.Verify()
			}
			if p != nil && (p.File == "" || p.Reason == "") {
				t.Errorf("the problem is %+v", p)
			}
		}
	})
}

// FuzzSharedStore puts anything between the records of a shared store. That may
// forge a record, by its id, but can never hide one.
func FuzzSharedStore(f *testing.F) {
	f.Add(fake.Record("dead")[:40], fake.Record("dead"))
	f.Add(make([]byte, 30), fake.Record("b")[:50])
	f.Fuzz(func(t *testing.T, first, second []byte) {
		a, b := fake.Record("a"), fake.Record("b")
		data := slices.Concat(first, a, second, b)
		node := fake.NewNode()
		node.Queue("q").Refer("a", "b")
		node.Append(fake.Persistent+"/0.rdq", data)
		n := open(t, node)
		got := read(n, n.Queues...)
		forged := bytes.Count(data, a[8:24]) > 1 || bytes.Count(data, b[8:24]) > 1
		if len(got) != 2 || !forged && fmt.Sprint(got) != "[a b]" {
			t.Errorf("read %q", got)
		}
	})
}
