package inspect

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

type segmentRow struct {
	File        string               `json:"file"`
	First       uint64               `json:"first_segment"`
	Last        uint64               `json:"last_segment"`
	Packed      bool                 `json:"packed"`
	Compression msgstore.Compression `json:"compression"`
	FileBytes   int64                `json:"file_bytes"`
	UsedBytes   int64                `json:"used_bytes"`
	LiveBytes   int64                `json:"live_bytes"`
	// ReferencedBytes counts a message once for each queue that holds it, where the other sizes count it once.
	ReferencedBytes int64    `json:"referenced_bytes"`
	References      int64    `json:"references"`
	Queues          []holder `json:"queues"`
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
		rows, err := in.segmentRows(v)
		if err != nil {
			return err
		}
		return in.print(map[string]any{"broker_running": v.running, "segments": rows}, func(p *page) { p.segments(rows) })
	})
}

func (in *Inspector) segmentRows(v *view) ([]segmentRow, error) {
	files := v.Store().Segments()
	rows := make([]segmentRow, len(files))
	for i, f := range files {
		rows[i] = segmentRow{
			File:            f.FileName(),
			First:           f.First,
			Last:            f.Last,
			Packed:          f.Packed,
			Compression:     f.Compression,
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
		err := eachReference(q, func(item *ledger.Item, _ bool) {
			advance(1)
			i, ok := fileOf(files, locate(item).Addr.Segment())
			if !ok {
				return
			}
			row := &rows[i]
			if n := len(row.Queues); n == 0 || row.Queues[n-1].ID != q.ID() {
				row.Queues = append(row.Queues, holder{queueName: v.names.queue(q.ID())})
			}
			row.Queues[len(row.Queues)-1].References++
		})
		if err != nil {
			return nil, err
		}
	}
	for _, row := range rows {
		slices.SortStableFunc(row.Queues, func(a, b holder) int { return cmp.Compare(b.References, a.References) })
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
		if row.Compression != msgstore.NoCompression {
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
