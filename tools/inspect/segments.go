package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

type segmentRow struct {
	File   string `json:"file"`
	First  uint64 `json:"first_segment"`
	Last   uint64 `json:"last_segment"`
	Packed bool   `json:"packed"`
	// Compression is nil if only the records were read.
	Compression *msgstore.Compression `json:"compression,omitempty"`
	FileBytes   int64                 `json:"file_bytes"`
	UsedBytes   int64                 `json:"used_bytes"`
	LiveBytes   int64                 `json:"live_bytes"`
	// ReferencedBytes counts a message once for each queue that holds it, where the other sizes count it once.
	ReferencedBytes int64    `json:"referenced_bytes"`
	References      int64    `json:"references"`
	Queues          []holder `json:"queues"`

	// places has each queue's place in Queues.
	places map[uint64]int
	// These are for counting records: the file, and its last shared payloads that were counted as used and as live.
	path                 string
	lastShared, lastLive msgstore.Address
}

type holder struct {
	queueName
	References int64 `json:"references"`
}

// Segments lists the log's files, and which queues hold each.
func (in *Inspector) Segments() error {
	if in.isRabbitMQ() {
		return in.withRabbitMQ((*rabbit).segments)
	}
	return in.look(func(v *view) error {
		show := func(rows []segmentRow) error {
			for _, row := range rows {
				slices.SortStableFunc(row.Queues, func(a, b holder) int { return cmp.Compare(b.References, a.References) })
			}
			return in.print(map[string]any{"broker_running": v.running, "segments": rows}, func(p *page) { p.segments(rows) })
		}
		if v.Ledger == nil {
			found, err := in.countRemains(v)
			if err != nil {
				return err
			}
			return errors.Join(show(found.segments), found.failure())
		}
		rows, err := in.segmentRows(v)
		if err != nil {
			return err
		}
		return show(rows)
	})
}

// hold counts one reference of a queue.
func (row *segmentRow) hold(name queueName) {
	i, known := row.places[name.ID]
	if !known {
		if row.places == nil {
			row.places = map[uint64]int{}
		}
		i = len(row.Queues)
		row.places[name.ID] = i
		row.Queues = append(row.Queues, holder{queueName: name})
	}
	row.Queues[i].References++
}

// segmentRows describes the files of the view's first ledger. A queue whose index has moved meanwhile is counted in a later one.
func (in *Inspector) segmentRows(v *view) ([]segmentRow, error) {
	files := v.files
	rows := make([]segmentRow, len(files))
	for i, f := range files {
		rows[i] = segmentRow{
			File:            f.FileName(),
			First:           f.First,
			Last:            f.Last,
			Packed:          f.Packed,
			Compression:     new(f.Compression),
			FileBytes:       f.FileBytes,
			UsedBytes:       f.UsedBytes,
			LiveBytes:       f.LiveBytes,
			ReferencedBytes: f.ReferencedBytes,
			References:      f.Refs,
			Queues:          []holder{},
		}
	}
	bar := in.progress()
	defer bar.clear()
	advance := bar.start("reading indexes", countReady(v.Ledger))
	for _, q := range v.Queues() {
		name := v.names.queue(q.ID())
		err := v.eachHolding(q.ID(), func(item *ledger.Item) {
			advance(1)
			if i, ok := fileOf(files, locate(item).Addr.Segment()); ok {
				rows[i].hold(name)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (p *page) segments(rows []segmentRow) {
	if len(rows) == 0 {
		p.line("The log has no files.")
		return
	}
	table := [][]string{{"SEGMENT", "FORM", "ON DISK", "RECORDS", "LIVE", "REFS", "REFERENCED", "HELD BY"}}
	var total segmentRow
	for _, row := range rows {
		name := fmt.Sprint(row.First)
		form := "log"
		if row.Last != row.First {
			name += fmt.Sprint("-", row.Last)
		}
		if row.Packed {
			form = "pack"
		}
		if row.Compression != nil && *row.Compression != msgstore.NoCompression {
			form += " " + row.Compression.String()
		}
		table = append(table, []string{
			name, form, size(row.FileBytes), size(row.UsedBytes), shareBar(row.LiveBytes, row.UsedBytes),
			humanize.Comma(row.References), size(row.ReferencedBytes), holders(row.Queues),
		})
		total.FileBytes += row.FileBytes
		total.LiveBytes += row.LiveBytes
		total.ReferencedBytes += row.ReferencedBytes
		total.References += row.References
	}
	p.table("llrrlrrl", table)
	p.line("\n%s, %s on disk, %s live, %s to %s", counted(int64(len(rows)), "file"), size(total.FileBytes), size(total.LiveBytes),
		counted(total.References, "reference"), size(total.ReferencedBytes))
}

func shareBar(part, whole int64) string {
	const width = 10
	share := min(max(float64(part)/float64(max(whole, 1)), 0), 1)
	filled := int(math.Round(share * width))
	if part > 0 {
		filled = max(filled, 1)
	}
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", width-filled), 100*share)
}

func holders(all []holder) string {
	const shown = 3
	var names []string
	for _, h := range all[:min(len(all), shown)] {
		names = append(names, fmt.Sprintf("%s ×%s", h.queueName, humanize.Comma(h.References)))
	}
	if len(all) > shown {
		names = append(names, fmt.Sprintf("%d more", len(all)-shown))
	}
	return strings.Join(names, ", ")
}
