package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/tools/inspect/internal/rabbitmq"
)

// rabbit runs the commands on the directory of a RabbitMQ node.
type rabbit struct {
	*Inspector
	node *rabbitmq.Node
	// pid is the node's process, if it is known to be running.
	pid int
	// now, in microseconds, decides what has expired.
	now int64
	bar *progress
	findings
}

// isRabbitMQ reports whether Dir is a RabbitMQ node's directory, or holds one.
func (in *Inspector) isRabbitMQ() bool {
	return errors.Is(in.data().Check(disk.OS), fs.ErrNotExist) && len(rabbitmq.Discover(os.DirFS(in.Dir))) > 0
}

// withRabbitMQ runs a command on a Dir that isRabbitMQ.
func (in *Inspector) withRabbitMQ(command func(*rabbit) error) error {
	dirs := rabbitmq.Discover(os.DirFS(in.Dir))
	for i, dir := range dirs {
		dirs[i] = filepath.Join(in.Dir, dir)
	}
	if len(dirs) != 1 {
		return fmt.Errorf("%s holds %d RabbitMQ nodes; name one: %s", in.Dir, len(dirs), printable.Text(strings.Join(dirs, ", ")))
	}
	dir := printable.Text(dirs[0])
	node, err := rabbitmq.Open(os.DirFS(dirs[0]))
	if err != nil {
		return fmt.Errorf("cannot read the RabbitMQ node in %s: %s", dir, printable.Text(err.Error()))
	}
	r := &rabbit{Inspector: in, node: node, pid: node.RunningProcess(), now: time.Now().UnixMicro(), bar: in.progress()}
	r.findings = findings{Found: []*finding{}, byCause: map[cause]*finding{}}
	switch {
	case r.pid != 0:
		in.note("the RabbitMQ node in %s is running, as process %d: its files change, and lack what it has not written yet", dir, r.pid)
	case node.Clean:
		in.note("reading the RabbitMQ node in %s, which was stopped", dir)
	default:
		in.note("reading the RabbitMQ node in %s, which was killed or runs where it cannot be seen; its last acknowledgements may be missing", dir)
	}
	defer r.bar.clear()
	return command(r)
}

func (in *Inspector) refuseRabbitRepair() error {
	return fmt.Errorf("%s is RabbitMQ's, and its files are only read; \"siltmq inspect dump --json %[1]s\" exports what can be saved", in.Dir)
}

// scan visits the entries of queues until visit returns false.
func (r *rabbit) scan(label string, queues []*rabbitmq.Queue, visit func(*rabbitmq.Item) bool) {
	var entries int64
	if r.bar.to != nil { // counting is a pass of its own
		for range r.node.Scan(queues...) {
			entries++
		}
	}
	advance := r.bar.start(label, entries)
	defer r.bar.clear()
	for item := range r.node.Scan(queues...) {
		advance(1)
		if !visit(item) {
			return
		}
	}
}

func (r *rabbit) expired(item *rabbitmq.Item) bool { return item.Expires != 0 && item.Expires <= r.now }

// rabbitName names one of RabbitMQ's queues, which have no ids.
type rabbitName struct {
	VHost string `json:"vhost,omitempty"`
	Name  string `json:"name,omitempty"`
}

func nameOf(q *rabbitmq.Queue) rabbitName { return rabbitName{VHost: q.VHost, Name: q.Name} }

// String is safe to print.
func (n rabbitName) String() string {
	return queueName{ID: definitionsID + 1, VHost: n.VHost, Name: n.Name}.String()
}

// cause is what problems have in common when they are reported as one.
type cause struct {
	rabbitName
	Kind   rabbitmq.Kind `json:"kind"`
	Reason string        `json:"reason"`
}

// finding is the problems with one cause, and where the first of them is.
type finding struct {
	cause
	Count  int64  `json:"count"`
	File   string `json:"file"`
	Offset int64  `json:"offset"`
}

// String is safe to print.
func (f *finding) String() string {
	text := printable.Text(f.Reason)
	if f.Name != "" {
		text = fmt.Sprintf("queue %s: %s", f.rabbitName, text)
	}
	where := printable.Unambiguous(f.File)
	if f.Offset != 0 {
		where += fmt.Sprint(", offset ", f.Offset)
	}
	if f.Count > 1 {
		where = fmt.Sprintf("%s times, first in %s", humanize.Comma(f.Count), where)
	}
	return fmt.Sprintf("%s (%s)", text, where)
}

// findings collects what a command could not read.
type findings struct {
	// Total counts all problems, though only maxFaults causes are listed.
	Total   int64      `json:"fault_count"`
	Found   []*finding `json:"faults"`
	byCause map[cause]*finding
	// unlisted and missing are parts of Total.
	unlisted, missing int64
}

func (f *findings) add(name rabbitName, p *rabbitmq.Problem) {
	f.Total++
	if p.Kind == rabbitmq.Missing {
		f.missing++
	}
	c := cause{rabbitName: name, Kind: p.Kind, Reason: p.Reason}
	switch found := f.byCause[c]; {
	case found != nil:
		found.Count++
	case len(f.Found) < maxFaults:
		f.byCause[c] = &finding{cause: c, Count: 1, File: p.File, Offset: p.Offset}
		f.Found = append(f.Found, f.byCause[c])
	default:
		f.unlisted++
	}
}

var otherTypes = map[string]string{"quorum": "a quorum queue", "stream": "a stream", "delayed": "the plugin's table of delayed messages"}

// addOthers counts the stores that are no classic queues.
func (r *rabbit) addOthers() {
	for _, other := range r.node.Others {
		reason := otherTypes[other.Type] + " is not read"
		if other.Name == "" { // the file is all that tells it from the next
			reason = fmt.Sprintf("%s, %s, is not read", filepath.Base(other.File), otherTypes[other.Type])
		}
		r.add(rabbitName{VHost: other.VHost, Name: other.Name}, &rabbitmq.Problem{Kind: rabbitmq.Unsupported, File: other.File, Reason: reason})
	}
}

// lines returns the findings as text that is safe to print.
func (f *findings) lines() (lines []string) {
	for _, found := range f.Found {
		lines = append(lines, fmt.Sprintf("%s: %s", found.Kind, found))
	}
	if f.unlisted > 0 {
		lines = append(lines, fmt.Sprintf("…and %s more", humanize.Comma(f.unlisted)))
	}
	if f.missing > 0 {
		lines = append(lines, "RabbitMQ drops missing messages too. After a kill they are usually ones that had just been acknowledged, "+
			"or not yet confirmed; otherwise files have been lost.")
	}
	return lines
}

func (r *rabbit) noteFindings() {
	for _, line := range r.lines() {
		r.note("%s", line)
	}
}

// rabbitCounts sorts entries by what a restart would do with them.
type rabbitCounts struct {
	Messages  int64 `json:"messages"`
	BodyBytes int64 `json:"body_bytes"`
	Transient int64 `json:"transient"`
	Expired   int64 `json:"expired"`
}

func (r *rabbit) count(c *rabbitCounts, item *rabbitmq.Item) {
	switch {
	case !item.Persistent:
		c.Transient++
	case r.expired(item):
		c.Expired++
	default:
		c.Messages++
		c.BodyBytes += int64(item.BodySize)
	}
}

type rabbitQueueRow struct {
	rabbitName
	Type string `json:"type"`
	// File stands in for a name that is not known.
	File string `json:"file,omitempty"`
	// Incomplete says that the queue may hold more than was counted.
	Incomplete bool `json:"incomplete,omitempty"`
	*rabbitCounts
}

// queues reads only the indexes.
func (r *rabbit) queues() error {
	rows := []*rabbitQueueRow{}
	rowOf := map[*rabbitmq.Queue]*rabbitQueueRow{}
	for _, q := range r.node.Queues {
		rowOf[q] = &rabbitQueueRow{rabbitName: nameOf(q), Type: "classic", rabbitCounts: &rabbitCounts{}}
		rows = append(rows, rowOf[q])
	}
	r.scan("reading indexes", r.node.Queues, func(item *rabbitmq.Item) bool {
		row := rowOf[item.Queue]
		if item.Problem != nil {
			row.Incomplete = true
			r.add(row.rabbitName, item.Problem)
		} else {
			r.count(row.rabbitCounts, item)
		}
		return true
	})
	for _, other := range r.node.Others {
		rows = append(rows, &rabbitQueueRow{rabbitName: rabbitName{VHost: other.VHost, Name: other.Name}, Type: other.Type, File: other.File, Incomplete: true})
	}
	r.noteFindings()
	return r.print(map[string]any{"broker_running": r.pid != 0, "queues": rows}, func(p *page) { p.rabbitQueues(rows) })
}

func (p *page) rabbitQueues(rows []*rabbitQueueRow) {
	table := [][]string{{"QUEUE", "TYPE", "MESSAGES", "BODIES", "TRANSIENT", "EXPIRED", ""}}
	var total rabbitCounts
	for _, row := range rows {
		name := printable.Unambiguous(row.File)
		if row.Name != "" {
			name = row.String()
		}
		c := cmp.Or(row.rabbitCounts, &rabbitCounts{})
		cells := []string{name, row.Type, humanize.Comma(c.Messages), size(c.BodyBytes), humanize.Comma(c.Transient), humanize.Comma(c.Expired)}
		switch {
		case row.Incomplete && *c == rabbitCounts{}:
			cells = []string{name, row.Type, "?", "?", "?", "?", "not read"}
		case row.Incomplete:
			cells = append(cells, "not all read")
		}
		table = append(table, cells)
		total.Messages += c.Messages
		total.BodyBytes += c.BodyBytes
	}
	p.table("llrrrrl", table)
	p.line("\n%s, %s, %s", counted(int64(len(rows)), "queue"), counted(total.Messages, "message"), size(total.BodyBytes))
}

// verify reads every queued message, transient and expired ones too.
func (r *rabbit) verify() error {
	if r.pid != 0 {
		return errors.New("stop the node before you verify it")
	}
	var result struct {
		OK      bool  `json:"ok"`
		Entries int64 `json:"index_entries"`
		// The counts are of the messages that could be read.
		rabbitCounts
		*findings
	}
	r.scan("checking", r.node.Queues, func(item *rabbitmq.Item) bool {
		problem := item.Problem
		if problem == nil {
			result.Entries++
			problem = item.Verify()
		}
		if problem != nil {
			r.add(nameOf(item.Queue), problem)
		} else {
			r.count(&result.rabbitCounts, item)
		}
		return true
	})
	r.addOthers()
	result.OK = r.Total == 0
	result.findings = &r.findings
	err := r.print(&result, func(p *page) {
		for _, line := range r.lines() {
			p.line("%s\n", line)
		}
		p.table("lr", [][]string{
			{"index entries checked", humanize.Comma(result.Entries)}, {"messages that a restart would deliver", humanize.Comma(result.Messages)},
			{"transient messages", humanize.Comma(result.Transient)}, {"expired messages", humanize.Comma(result.Expired)},
		})
		if result.OK {
			p.line("\nNo faults.")
		}
	})
	if err != nil || result.OK {
		return err
	}
	return fmt.Errorf("%s could not be read; a dump gives the rest", counted(r.Total, "item"))
}
