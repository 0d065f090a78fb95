package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/tools/inspect/internal/rabbitmq"
)

type rabbitSegmentRow struct {
	File      string         `json:"file"`
	VHost     string         `json:"vhost"`
	Store     rabbitmq.Store `json:"store"`
	FileBytes int64          `json:"file_bytes"`
	LiveBytes int64          `json:"live_bytes"`
	// DeadBytes are all that no index refers to.
	DeadBytes int64 `json:"dead_bytes"`
	Messages  int64 `json:"messages"`
	// References and ReferencedBytes count a message once for each queue that holds it.
	References      int64          `json:"references"`
	ReferencedBytes int64          `json:"referenced_bytes"`
	Queues          []rabbitHolder `json:"queues"`
}

type rabbitHolder struct {
	rabbitName
	References int64 `json:"references"`
}

// refer counts a reference. Those of one queue come together.
func (row *rabbitSegmentRow) refer(name rabbitName, at rabbitmq.Place) {
	if !at.Again {
		row.Messages++
		row.LiveBytes += at.Size
		row.DeadBytes -= at.Size
	}
	row.References++
	row.ReferencedBytes += at.Size
	if n := len(row.Queues); n == 0 || row.Queues[n-1].rabbitName != name {
		row.Queues = append(row.Queues, rabbitHolder{rabbitName: name})
	}
	row.Queues[len(row.Queues)-1].References++
}

func (r *rabbit) segments() error {
	files, err := r.node.Segments()
	if err != nil {
		return errors.New(printable.Text(err.Error()))
	}
	rows := make([]rabbitSegmentRow, len(files))
	rowOf := map[string]*rabbitSegmentRow{}
	for i, f := range files {
		rows[i] = rabbitSegmentRow{File: f.File, VHost: f.VHost, Store: f.Store, FileBytes: f.Size, DeadBytes: f.Size, Queues: []rabbitHolder{}}
		rowOf[f.File] = &rows[i]
	}
	r.scan("reading stores", r.node.Queues, func(item *rabbitmq.Item) bool {
		var at rabbitmq.Place
		problem := item.Problem
		if problem == nil {
			at, problem = item.Locate()
		}
		if problem != nil {
			r.add(nameOf(item.Queue), problem)
		} else if row := rowOf[at.File]; row != nil { // a running node makes new files
			row.refer(nameOf(item.Queue), at)
		}
		return true
	})
	for _, row := range rows {
		slices.SortStableFunc(row.Queues, func(a, b rabbitHolder) int { return cmp.Compare(b.References, a.References) })
	}
	uncounted := r.Total > r.missing
	r.addOthers()
	r.noteFindings()
	if uncounted {
		r.note("what could not be read counts as dead space")
	}
	return r.print(map[string]any{"broker_running": r.pid != 0, "segments": rows}, func(p *page) { p.rabbitSegments(rows) })
}

func (p *page) rabbitSegments(rows []rabbitSegmentRow) {
	table := [][]string{{"VHOST", "STORE", "FILE", "ON DISK", "LIVE", "DEAD", "MESSAGES", "REFS", "HELD BY"}}
	var total rabbitSegmentRow
	for _, row := range rows {
		const shown = 3
		var names []string
		for _, h := range row.Queues[:min(len(row.Queues), shown)] {
			names = append(names, fmt.Sprintf("%s ×%s", printable.Unambiguous(h.Name), humanize.Comma(h.References)))
		}
		if more := len(row.Queues) - shown; more > 0 {
			names = append(names, fmt.Sprint(more, " more"))
		}
		table = append(table, []string{
			printable.Unambiguous(row.VHost), string(row.Store), path.Base(row.File), size(row.FileBytes), shareBar(row.LiveBytes, row.FileBytes),
			size(row.DeadBytes), humanize.Comma(row.Messages), humanize.Comma(row.References), strings.Join(names, ", "),
		})
		total.FileBytes += row.FileBytes
		total.DeadBytes += row.DeadBytes
		total.Messages += row.Messages
		total.References += row.References
	}
	p.table("lllrlrrrl", table)
	p.line("\n%s, %s on disk, %s dead, %s to %s", counted(int64(len(rows)), "file"), size(total.FileBytes), size(total.DeadBytes),
		counted(total.References, "reference"), counted(total.Messages, "message"))
}
