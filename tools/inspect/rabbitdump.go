package inspect

import (
	"bufio"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/tools/inspect/internal/rabbitmq"
)

type rabbitDumper struct {
	*rabbit
	selection Selection
	filter    *matcher
	out       *bufio.Writer
	// text and extra are buffers for one line.
	text, extra []byte
	printed     uint64
	// passed counts the transient and expired messages that were not asked for.
	passed rabbitCounts
}

// dump prints one classic queue, or all of them, as a restart would deliver them.
func (r *rabbit) dump(selection Selection, filter *matcher) error {
	if selection.Segment != nil {
		return errors.New("RabbitMQ's files are dumped by queue, and not by segment")
	}
	if filter.User != nil || filter.Connection != nil {
		return errors.New("RabbitMQ does not record who published a message, so --user and --connection cannot select any")
	}
	queues, err := r.choose(selection)
	if err != nil {
		return err
	}
	if isTerminal(r.Out) {
		r.bar = &progress{} // it would run into the records
	}
	d := rabbitDumper{rabbit: r, selection: selection, filter: filter, out: bufio.NewWriterSize(r.Out, 64<<10)}
	r.scan("dumping", queues, d.visit)
	if err := d.out.Flush(); err != nil {
		return err
	}
	return d.conclude()
}

func (r *rabbit) choose(selection Selection) ([]*rabbitmq.Queue, error) {
	if selection.Queue == "" && selection.OnlyVHost && !r.node.Narrow(selection.VHost) {
		return nil, fmt.Errorf("this node has no vhost %s", printable.Unambiguous(selection.VHost))
	}
	if selection.Queue == "" {
		r.addOthers()
		return r.node.Queues, nil
	}
	if q := r.node.Find(selection.VHost, selection.Queue); q != nil {
		return []*rabbitmq.Queue{q}, nil
	}
	name := rabbitName{VHost: selection.VHost, Name: selection.Queue}
	hint := ""
	for _, other := range r.node.Others {
		if other.VHost == name.VHost && other.Name == name.Name {
			return nil, fmt.Errorf("%s is %s, and only classic queues are read", name, otherTypes[other.Type])
		}
		if other.Type == "stream" {
			hint = ", and the streams, which are not read"
		}
	}
	return nil, fmt.Errorf("this node has no files of a classic queue %s; \"siltmq inspect queues\" lists the queues%s", name, hint)
}

// visit prints an item if it is selected, and reports whether to go on.
func (d *rabbitDumper) visit(item *rabbitmq.Item) bool {
	if item.Problem != nil {
		return d.leaveOut(item, item.Problem)
	}
	if !item.Persistent && !d.selection.Transient {
		d.passed.Transient++
		return true
	}
	if d.expired(item) && !d.selection.Expired {
		d.passed.Expired++
		return true
	}
	m, problem := item.Read()
	if problem != nil {
		return d.leaveOut(item, problem)
	}
	line := msgline.Line{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body}
	// The index does not say what has been delivered. After a kill RabbitMQ flags everything too.
	line.Facts = msgline.Facts{VHost: item.Queue.VHost, Queue: item.Queue.Name, Redelivered: true}
	if m.Arrived != 0 {
		line.Arrived = time.UnixMilli(m.Arrived).UTC()
	}
	if !d.filter.matches(&line) {
		return true
	}
	if d.selection.BodyBytes >= 0 {
		line.Cut(d.selection.BodyBytes)
	}
	d.printed++
	if d.JSON {
		line.Extra = d.describe(item, m.Place)
		d.text = msgline.Append(d.text[:0], &line)
	} else {
		var p page
		p.rabbitMessage(item, m.Place, &line)
		d.text = p.Bytes()
	}
	return d.write() && d.printed != d.selection.Limit
}

// write leaves an error to the flush at the end.
func (d *rabbitDumper) write() bool {
	_, err := d.out.Write(d.text)
	return err == nil
}

// describe returns the members of a line that only this dump has.
func (d *rabbitDumper) describe(item *rabbitmq.Item, at rabbitmq.Place) []byte {
	object := append(d.extra[:0], `{"file":"`...)
	object = append(object, path.Base(at.File)...) // digits and an extension
	object = strconv.AppendInt(append(object, `","offset":`...), at.Offset, 10)
	if !item.Persistent {
		object = append(object, `,"transient":true`...)
	}
	if item.Expires != 0 {
		object = time.UnixMicro(item.Expires).UTC().AppendFormat(append(object, `,"expires":"`...), time.RFC3339Nano)
		object = append(object, '"')
	}
	d.extra = append(object, '}')
	return d.extra
}

// leaveOut counts a problem, and marks the gap for an import to stop at. A missing
// message leaves no gap, since RabbitMQ would not deliver it either.
func (d *rabbitDumper) leaveOut(item *rabbitmq.Item, problem *rabbitmq.Problem) bool {
	name := nameOf(item.Queue)
	d.add(name, problem)
	if problem.Kind == rabbitmq.Missing {
		return true
	}
	gap := &finding{cause: cause{rabbitName: name, Reason: problem.Reason}, File: problem.File, Offset: problem.Offset}
	if d.JSON {
		d.text = msgline.AppendDamage(d.text[:0], gap.String())
	} else {
		d.text = fmt.Appendf(d.text[:0], "%s: %s\n\n", problem.Kind, gap)
	}
	return d.write()
}

// conclude says what is not in the dump, and fails unless a restart would leave that out too.
func (d *rabbitDumper) conclude() error {
	if n := d.passed.Transient; n > 0 {
		d.note("left out %s, which a restart would drop; add --transient for them", counted(n, "transient message"))
	}
	if n := d.passed.Expired; n > 0 {
		d.note("left out %s, which a restart would drop or dead-letter; add --expired for them", counted(n, "expired message"))
	}
	d.noteUnknown(d.filter)
	d.noteFindings()
	switch {
	case d.Total > 0:
		return fmt.Errorf("the dump has %s, and lacks %s that could not be read", counted(int64(d.printed), "message"), counted(d.Total, "item"))
	case d.pid != 0:
		return errors.New("the dump may lack messages, because the node is running; stop it, and dump again")
	case d.printed == 0:
		d.note("there is nothing to show")
	}
	return nil
}

func (p *page) rabbitMessage(item *rabbitmq.Item, at rabbitmq.Place, line *msgline.Line) {
	kind := "message"
	if !item.Persistent {
		kind = "transient message"
	}
	p.line("%s:%d  %s, %s", printable.Text(path.Base(at.File)), at.Offset, kind, size(at.Size))
	p.field("queue", "%s", nameOf(item.Queue))
	if !line.Arrived.IsZero() {
		p.field("arrived", "%s", line.Arrived.Format(time.RFC3339Nano))
	}
	if item.Expires != 0 {
		p.field("expires", "%s", time.UnixMicro(item.Expires).UTC().Format(time.RFC3339))
	}
	p.message(line)
	p.line("")
}
