package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

type queueRow struct {
	queueName
	Type      string `json:"type,omitempty"`
	Messages  int64  `json:"messages"`
	BodyBytes int64  `json:"body_bytes"`
	// Kept messages have left the queue, and can be rewound.
	Kept      int64 `json:"kept_messages,omitempty"`
	KeptBytes int64 `json:"kept_body_bytes,omitempty"`
	// Next is where the message that is first in line lies.
	Next *place `json:"next,omitempty"`
	// Raft is set where this node holds a replica.
	Raft *replicaRow `json:"raft,omitempty"`
}

type place struct {
	Segment uint64 `json:"segment"`
	Offset  int64  `json:"offset"`
}

// Queues lists the stored queues.
func (in *Inspector) Queues() error {
	if in.isRabbitMQ() {
		return in.withRabbitMQ((*rabbit).queues)
	}
	return in.look(func(v *view) error {
		var rows []queueRow
		show := func() error {
			slices.SortFunc(rows, func(a, b queueRow) int { return compareNames(a.queueName, b.queueName) })
			return in.print(map[string]any{"broker_running": v.running, "queues": rows}, func(p *page) { p.queues(rows) })
		}
		if v.Ledger == nil {
			found, err := in.countRemains(v)
			if err != nil {
				return err
			}
			rows = []queueRow{}
			for _, row := range found.queues {
				rows = append(rows, *row)
			}
			return errors.Join(show(), found.failure())
		}
		err := v.again(func() (err error) {
			rows, err = v.queueRows()
			return err
		})
		if err != nil {
			return err
		}
		return show()
	})
}

func (v *view) queueRows() ([]queueRow, error) {
	rows := []queueRow{}
	stored := map[uint64]bool{}
	for _, q := range v.Queues() {
		row, err := describeQueue(q, v.names.queue(q.ID()))
		if err != nil {
			return nil, err
		}
		stored[q.ID()] = true
		isDefined := !row.Deleted && !row.Unclaimed
		if isDefined || row.Messages > 0 {
			rows = append(rows, row)
		}
	}
	for id, name := range v.names.queues {
		if !stored[id] && !v.aside {
			rows = append(rows, queueRow{queueName: name, Type: name.kind})
		}
	}
	return rows, nil
}

func compareNames(a, b queueName) int {
	return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
}

func describeQueue(q *ledger.Queue, name queueName) (queueRow, error) {
	q.Lock()
	defer q.Unlock()
	row := queueRow{queueName: name, Type: name.kind, Messages: q.Ready().Count, BodyBytes: q.Ready().Bytes, Raft: describeReplica(q)}
	row.Kept = q.Kept().Count
	row.KeptBytes = q.Kept().Bytes
	err := q.Each(ledger.FirstKey, func(item *ledger.Item, _ bool) bool {
		row.Next = placeOf(locate(item).Addr)
		return false
	})
	return row, err
}

func (p *page) queues(rows []queueRow) {
	if len(rows) == 0 {
		p.line("No queue is stored.")
		return
	}
	table := [][]string{{"QUEUE", "TYPE", "ID", "MESSAGES", "BODIES", "NEXT AT"}}
	var messages, bytes, kept, keptBytes int64
	for _, row := range rows {
		if row.ID == definitionsID {
			continue
		}
		next := ""
		if row.Next != nil {
			next = fmt.Sprintf("%d:%d", row.Next.Segment, row.Next.Offset)
		}
		table = append(table, []string{row.String(), printable.Unambiguous(row.Type), fmt.Sprint(row.ID), humanize.Comma(row.Messages), size(row.BodyBytes), next})
		messages += row.Messages
		bytes += row.BodyBytes
		kept += row.Kept
		keptBytes += row.KeptBytes
	}
	p.table("llrrrl", table)
	p.line("\n%s, %s, %s", counted(int64(len(table)-1), "queue"), counted(messages, "message"), size(bytes))
	if kept > 0 {
		p.line("Kept for a rewind besides: %s, %s", counted(kept, "message"), size(keptBytes))
	}
	p.replicas(rows)
}
