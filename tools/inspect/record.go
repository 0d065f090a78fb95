package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

type dumpedRecord struct {
	place
	Size        uint32 `json:"size"`
	Kind        string `json:"kind"`
	Damage      string `json:"damage,omitempty"`
	Redelivered bool   `json:"redelivered,omitempty"`
	Unapplied   bool   `json:"unapplied,omitempty"`
	// SharedAt is where the payload is stored, if other records can share it. Size includes it all the same.
	SharedAt *place `json:"shared_at,omitempty"`
	dumpedOrigin
	*dumpedMessage
	*dumpedRaft
	Removes []removal   `json:"removes,omitempty"`
	Rewinds []rewinding `json:"rewinds,omitempty"`
}

// dumpedOrigin leaves out what is not known.
type dumpedOrigin struct {
	Arrived    time.Time `json:"arrived,omitzero"`
	User       string    `json:"user,omitempty"`
	Connection string    `json:"connection,omitempty"`
}

type dumpedMessage struct {
	References int      `json:"references"`
	Queues     []target `json:"queues"`
	// line has the members that a dump shares with an export.
	line msgline.Line
}

// MarshalJSON gives a message's line after the record's own members.
func (r *dumpedRecord) MarshalJSON() ([]byte, error) {
	type members dumpedRecord // without this method
	own, err := json.Marshal((*members)(r))
	if err != nil || r.dumpedMessage == nil {
		return own, err
	}
	line := r.line
	line.Extra = own
	return msgline.Append(nil, &line), nil
}

// target is a queue that a message was published to.
type target struct {
	queueName
	Priority uint8     `json:"priority"`
	Seq      uint64    `json:"seq"`
	Expires  time.Time `json:"expires,omitzero"`
	Held     bool      `json:"held"`
}

// removal is a run of messages that left a queue. A purge names no end.
type removal struct {
	queueName
	Priority uint8  `json:"priority"`
	From     uint64 `json:"from_seq"`
	Count    uint64 `json:"count,omitempty"`
	// Left and Why are set if the messages were kept.
	Left time.Time `json:"left,omitzero"`
	Why  string    `json:"why,omitempty"`
}

func (r removal) noting(left leaving.Note) removal {
	if left.Keeps() {
		r.Left = time.UnixMilli(left.At).UTC()
		r.Why = left.Why.String()
	}
	return r
}

// rewinding is a run of kept messages that were queued again.
type rewinding removal

func (d *dumper) describe(record *msgstore.Record) *dumpedRecord {
	dumped := &dumpedRecord{
		place: *placeOf(record.Addr),
		Size:  record.Size,
		Kind:  records.Name(record.Kind),
	}
	if at := record.SharedAt(); at != 0 {
		dumped.SharedAt = placeOf(at)
	}
	if record.Damaged {
		dumped.Damage = "the record's checksum is wrong"
		if dumped.SharedAt != nil {
			dumped.Damage = "its shared payload is wrong or missing"
		}
		return dumped
	}
	decoder := records.Decoder{Handler: describer{dumper: d, dumped: dumped}}
	_ = decoder.Decode(record) // one that cannot be decoded is listed with as much as could be
	return dumped
}

// describer fills in a dumpedRecord. It is a records.Handler.
type describer struct {
	*dumper
	dumped *dumpedRecord
}

func (d describer) Message(record *msgstore.Record, m *envelope.Envelope) error {
	d.fillOrigin(m, record)
	d.dumped.dumpedOrigin = describeOrigin(m.Origin)
	d.dumped.dumpedMessage = d.describeMessage(m, record)
	return nil
}

func (d describer) Copy(record *msgstore.Record, _ msgstore.Location, m *envelope.Envelope) error {
	d.dumped.dumpedOrigin = describeOrigin(m.Origin)
	d.dumped.dumpedMessage = d.describeMessage(m, record)
	return nil
}

func (d describer) Origin(record *msgstore.Record) error {
	d.dumped.dumpedOrigin = describeOrigin(record.Payload)
	return nil
}

func (d describer) Settle(owner records.Owner, from, to uint64, left leaving.Note) error {
	gone := removal{queueName: d.view.names.queue(owner.Queue()), Priority: owner.Priority(), From: from, Count: to - from}
	d.dumped.Removes = append(d.dumped.Removes, gone.noting(left))
	return nil
}

func (d describer) Purge(owner records.Owner, from uint64, left leaving.Note) error {
	return d.Settle(owner, from, from, left)
}

func (d describer) Rewind(owner records.Owner, _ uint64, plan qindex.Plan) error {
	d.dumped.addRewinds(d.view.names.queue(owner.Queue()), owner.Priority(), plan)
	return nil
}

func (r *dumpedRecord) addRewinds(queue queueName, priority uint8, plan qindex.Plan) {
	for _, run := range plan {
		r.Rewinds = append(r.Rewinds, rewinding{queueName: queue, Priority: priority, From: run.From, Count: run.Count})
	}
}

func describeOrigin(encoded []byte) dumpedOrigin { return dumpedOrigin(envelope.DecodeOrigin(encoded)) }

func (d *dumper) describeMessage(m *envelope.Envelope, record *msgstore.Record) *dumpedMessage {
	dumped := &dumpedMessage{
		Queues: []target{},
		line:   msgline.Line{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: message.AMQP091((*queue.Content)(m)), Body: m.Body},
	}
	for _, ref := range storedRefs(record) {
		owner := records.Owner(ref.Owner)
		t := target{queueName: d.view.names.queue(owner.Queue()), Priority: owner.Priority(), Seq: ref.Seq}
		t.Held = !t.Deleted && d.holds(record.Addr, ref)
		if t.Held {
			dumped.References++
		}
		if expires := (qindex.Entry{}).WithTag(ref.Tag).Expires; expires != 0 {
			t.Expires = time.UnixMilli(expires).UTC()
		}
		dumped.Queues = append(dumped.Queues, t)
	}
	return dumped
}

func (p *page) field(name, format string, args ...any) {
	p.line("  %-16s %s", name, fmt.Sprintf(format, args...))
}

func (p *page) record(r *dumpedRecord) {
	title := fmt.Sprintf("%d:%d  %s, %s", r.Segment, r.Offset, r.Kind, size(int64(r.Size)))
	if r.dumpedMessage != nil {
		title += ", " + counted(int64(r.References), "reference")
	}
	if r.Redelivered {
		title += ", redelivered"
	}
	if r.Unapplied {
		title += ", unapplied"
	}
	p.line("%s", title)
	if r.Damage != "" {
		p.field("damaged", "%s", r.Damage)
	}
	if r.SharedAt != nil {
		p.field("payload", "shared, at %d:%d", r.SharedAt.Segment, r.SharedAt.Offset)
	}
	if !r.Arrived.IsZero() {
		p.field("arrived", "%s", r.Arrived.Format("2006-01-02T15:04:05.000Z07:00"))
	}
	if r.User != "" {
		p.field("user", "%q", r.User)
	}
	if r.Connection != "" {
		p.field("connection", "%q", r.Connection)
	}
	if r.dumpedRaft != nil {
		p.raft(r.dumpedRaft)
	}
	for _, gone := range r.Removes {
		extent := "all"
		if gone.Count > 0 {
			extent = counted(int64(gone.Count), "message")
		}
		kept := ""
		if gone.Why != "" {
			kept = ", kept as " + gone.Why
		}
		p.field("queue", "%s: %s from seq %d%s%s", gone.queueName, extent, gone.From, atPriority(gone.Priority), kept)
	}
	for _, run := range r.Rewinds {
		p.field("rewinds", "%s: %s from seq %d%s", run.queueName, counted(int64(run.Count), "message"), run.From, atPriority(run.Priority))
	}
	if m := r.dumpedMessage; m != nil {
		for _, t := range m.Queues {
			state := ""
			if !t.Held {
				state = ", gone"
			} else if !t.Expires.IsZero() {
				state = ", expires " + t.Expires.Format(time.RFC3339)
			}
			p.field("queue", "%s: seq %d%s%s", t.queueName, t.Seq, atPriority(t.Priority), state)
		}
		p.message(&m.line)
	}
	p.line("")
}

func (p *page) message(m *msgline.Line) {
	p.field("exchange", "%s", cmp.Or(printable.Unambiguous(string(m.Exchange)), "(default)"))
	p.field("routing_key", "%q", m.RoutingKey)
	properties := msgline.PlainProperties(m.Properties)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		value, _ := jsonText(properties[name]) // it came from JSON
		p.field(name, "%s", value)
	}
	body := strconv.Quote(string(m.Body))
	if m.Omitted > 0 {
		body += fmt.Sprintf("… (%s in all)", size(int64(len(m.Body)+m.Omitted)))
	}
	p.field("body", "%s", body)
}

func atPriority(priority uint8) string {
	if priority == 0 {
		return ""
	}
	return fmt.Sprint(" at priority ", priority)
}
