package rabbitmq

import (
	"cmp"
	"crypto/md5"
	"errors"
	"io/fs"
	"math"
	"math/big"
	"path"
	"slices"
	"strings"
)

const vhostsDir = "msg_stores/vhosts"

// Node is a node's data directory.
type Node struct {
	// Queues are sorted by vhost and name.
	Queues []*Queue
	// Others are the stores of messages that are no classic queues.
	Others []Other
	// Clean says that the node stopped in order, and has not started since.
	Clean bool

	files  fs.FS
	vhosts []*vhost
}

type vhost struct {
	dir, name             string
	persistent, transient sharedFiles
}

// Queue is a classic queue.
type Queue struct {
	// Name is "#" and the queue's directory if the file with its name is damaged.
	VHost, Name string

	host *vhost
	// levels are sorted by falling priority. A plain queue has one.
	levels []*level
}

// level is a queue's directory. RabbitMQ keeps each priority of a queue as a
// queue of its own, whose name ends in a zero byte and the priority.
type level struct {
	dir      string
	priority uint8
	named    bool
	// indexes and stores are the numbers of the .qi and .qs files, in order.
	indexes, stores []uint64
	// problems were found by listing the directory.
	problems []*Problem
}

// Open lists the queues of the node whose directory is the root of files.
func Open(files fs.FS) (*Node, error) {
	n := &Node{files: files}
	dirs, err := n.subdirectories(vhostsDir)
	if err != nil {
		return nil, err
	}
	n.Clean = len(dirs) > 0
	for _, dir := range dirs {
		if err := n.addVHost(dir); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(n.vhosts, func(a, b *vhost) int { return cmp.Compare(a.name, b.name) })
	slices.SortFunc(n.Queues, func(a, b *Queue) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
	})
	return n, n.addOthers()
}

// list takes a directory that does not exist for an empty one.
func (n *Node) list(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(n.files, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// subdirectories returns the paths of the directories in dir. Links count,
// since operators move large ones to other disks.
func (n *Node) subdirectories(dir string) (paths []string, err error) {
	entries, err := n.list(dir)
	for _, e := range entries {
		if e.IsDir() || e.Type()&fs.ModeSymlink != 0 {
			paths = append(paths, dir+"/"+e.Name())
		}
	}
	return paths, err
}

// hashedName is what RabbitMQ calls the directory of a name.
func hashedName(name string) string {
	sum := md5.Sum([]byte(name))
	return strings.ToUpper(new(big.Int).SetBytes(sum[:]).Text(36))
}

func queueDirName(vhost, queue string) string { return hashedName("queue" + vhost + queue) }

func (n *Node) addVHost(dir string) error {
	host := &vhost{dir: dir, name: string(readSmall(n.files, dir+"/.vhost"))}
	if hashedName(host.name) != path.Base(dir) {
		host.name = "#" + path.Base(dir)
	}
	n.vhosts = append(n.vhosts, host)
	host.persistent = n.listShared(dir + "/msg_store_persistent")
	host.transient = n.listShared(dir + "/msg_store_transient")
	if _, err := fs.Stat(n.files, host.persistent.dir+"/clean.dot"); err != nil {
		n.Clean = false
	}
	dirs, err := n.subdirectories(dir + "/queues")
	queues := map[string]*Queue{}
	for _, dir := range dirs {
		l := n.listLevel(dir)
		name := n.nameLevel(l, host)
		if queues[name] == nil {
			queues[name] = &Queue{Name: name, host: host}
		}
		queues[name].levels = append(queues[name].levels, l)
	}
	for _, q := range queues {
		q.VHost = host.name
		q.sortLevels()
		n.Queues = append(n.Queues, q)
	}
	return err
}

func (q *Queue) sortLevels() {
	slices.SortStableFunc(q.levels, func(a, b *level) int { return cmp.Compare(b.priority, a.priority) })
}

// nameLevel returns the name of the queue that l belongs to, and sets l's
// priority. The directory's name is a hash, and so checks what is read.
func (n *Node) nameLevel(l *level, host *vhost) string {
	text := string(readSmall(n.files, l.dir+"/.queue_name"))
	vhost, rest, _ := strings.Cut(strings.TrimPrefix(text, "VHOST: "), "\nQUEUE: ")
	// A line that names the index's version may follow.
	for end := range len(rest) {
		if rest[end] != '\n' || queueDirName(vhost, rest[:end]) != path.Base(l.dir) {
			continue
		}
		l.named = true
		if hashedName(vhost) == path.Base(host.dir) {
			host.name = vhost
		}
		if end < 2 || rest[end-2] != 0 {
			return rest[:end]
		}
		l.priority = rest[end-1]
		return rest[:end-2]
	}
	return "#" + path.Base(l.dir)
}

func (n *Node) listLevel(dir string) *level {
	l := &level{dir: dir}
	entries, err := fs.ReadDir(n.files, dir)
	if err != nil {
		l.problems = append(l.problems, problem(Damaged, "%v", err).at(dir, 0))
	}
	versionOne := false
	for _, e := range entries {
		name := e.Name()
		if number, ok := fileNumber(name, indexExtension); ok {
			l.indexes = append(l.indexes, number)
		} else if number, ok := fileNumber(name, storeExtension); ok {
			l.stores = append(l.stores, number)
		} else if name == "journal.jif" || path.Ext(name) == ".idx" {
			versionOne = versionOne || !isEmpty(e)
		} else if !strings.HasPrefix(name, ".") {
			l.problems = append(l.problems, problem(Unsupported, "a queue's file of an unknown kind is not read").at(dir+"/"+name, 0))
		}
	}
	if versionOne {
		l.problems = append(l.problems, problem(Unsupported, "a version 1 index is not read").at(dir, 0))
	}
	slices.Sort(l.indexes)
	slices.Sort(l.stores)
	return l
}

func isEmpty(e fs.DirEntry) bool {
	info, err := e.Info()
	return err == nil && info.Size() == 0
}

// Find returns a classic queue, or nil. It goes by the names of the directories,
// and so finds a queue, with all its priorities, whose own name is damaged.
func (n *Node) Find(vhost, name string) *Queue {
	priorities := map[string]uint8{queueDirName(vhost, name): 0}
	for priority := range math.MaxUint8 + 1 {
		priorities[queueDirName(vhost, name+string([]byte{0, byte(priority)}))] = byte(priority)
	}
	found := &Queue{VHost: vhost, Name: name}
	for _, q := range n.Queues {
		if q.Name == name && !q.levels[0].named {
			return q
		}
		for _, l := range q.levels {
			if priority, ok := priorities[path.Base(l.dir)]; ok {
				named := *l
				named.named = true
				named.priority = priority
				found.host = q.host
				found.levels = append(found.levels, &named)
			}
		}
	}
	if found.host == nil {
		return nil
	}
	found.sortLevels()
	return found
}

// Narrow forgets what is known to belong to other vhosts, and reports whether the node has this one.
func (n *Node) Narrow(name string) bool {
	dir := vhostsDir + "/" + hashedName(name)
	n.vhosts = slices.DeleteFunc(n.vhosts, func(host *vhost) bool { return host.dir != dir })
	n.Queues = slices.DeleteFunc(n.Queues, func(q *Queue) bool { return q.host.dir != dir })
	n.Others = slices.DeleteFunc(n.Others, func(o Other) bool { return o.Name != "" && o.VHost != name })
	return len(n.vhosts) > 0
}

// Store says which kind of store a file belongs to.
type Store string

// The kinds of store.
const (
	Persistent Store = "persistent"
	Transient  Store = "transient"
	PerQueue   Store = "queue"
)

// Segment is a file that holds messages.
type Segment struct {
	// File is relative to the node's directory.
	File  string
	VHost string
	Store Store
	Size  int64
}

// Segments lists the files of the shared stores, and then those of the queues.
func (n *Node) Segments() (segments []Segment, err error) {
	add := func(host *vhost, store Store, file string) {
		info, failure := fs.Stat(n.files, file)
		if failure == nil {
			segments = append(segments, Segment{File: file, VHost: host.name, Store: store, Size: info.Size()})
		} else if !errors.Is(failure, fs.ErrNotExist) { // a running node deletes files
			err = cmp.Or(err, failure)
		}
	}
	for _, host := range n.vhosts {
		err = cmp.Or(err, host.persistent.err, host.transient.err)
		for _, file := range host.persistent.paths {
			add(host, Persistent, file)
		}
		for _, file := range host.transient.paths {
			add(host, Transient, file)
		}
	}
	for _, q := range n.Queues {
		for _, l := range q.levels {
			for _, number := range l.stores {
				add(q.host, PerQueue, numberedPath(l.dir, number, storeExtension))
			}
		}
	}
	return segments, err
}
