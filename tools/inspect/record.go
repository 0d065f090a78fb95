package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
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
	Removes []removal `json:"removes,omitempty"`
}

// dumpedOrigin leaves out what is not known.
type dumpedOrigin struct {
	Arrived    time.Time `json:"arrived,omitzero"`
	User       string    `json:"user,omitempty"`
	Connection string    `json:"connection,omitempty"`
}

type dumpedMessage struct {
	References int            `json:"references"`
	Queues     []target       `json:"queues"`
	Exchange   string         `json:"exchange"`
	RoutingKey string         `json:"routing_key"`
	Properties map[string]any `json:"properties"`
	BodySize   int            `json:"body_size"`
	// One of these is set: the first if the body is UTF-8.
	Text   *string `json:"body,omitempty"`
	Binary []byte  `json:"body_base64,omitempty"`
	body   []byte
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
}

func (d *dumper) describe(record *msgstore.Record) *dumpedRecord {
	dumped := &dumpedRecord{
		place: place{Segment: record.Addr.Segment(), Offset: record.Addr.Offset()},
		Size:  record.Size,
		Kind:  records.Name(record.Kind),
	}
	if at := record.SharedAt(); at != 0 {
		dumped.SharedAt = &place{Segment: at.Segment(), Offset: at.Offset()}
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
	d.origins.Fill(d.view.Store(), m, record.Addr, record.Payload)
	d.dumped.dumpedOrigin = describeOrigin(m.Origin)
	d.dumped.dumpedMessage = d.describeMessage(m, record.AppendRefs(nil))
	return nil
}

func (d describer) Copy(record *msgstore.Record, _ msgstore.Location, m *envelope.Envelope) error {
	d.dumped.dumpedOrigin = describeOrigin(m.Origin)
	d.dumped.dumpedMessage = d.describeMessage(m, record.AppendRefs(nil))
	return nil
}

func (d describer) Origin(record *msgstore.Record) error {
	d.dumped.dumpedOrigin = describeOrigin(record.Payload)
	return nil
}

func (d describer) Settle(owner records.Owner, from, to uint64) error {
	gone := removal{queueName: d.view.names.queue(owner.Queue()), Priority: owner.Priority(), From: from, Count: to - from}
	d.dumped.Removes = append(d.dumped.Removes, gone)
	return nil
}

func (d describer) Purge(owner records.Owner, from uint64) error { return d.Settle(owner, from, from) }

func describeOrigin(encoded []byte) dumpedOrigin { return dumpedOrigin(envelope.DecodeOrigin(encoded)) }

func (d *dumper) describeMessage(m *envelope.Envelope, refs []msgstore.Ref) *dumpedMessage {
	dumped := &dumpedMessage{
		Queues: []target{}, Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
		Properties: describeProperties((*queue.Content)(m)), BodySize: len(m.Body), body: m.Body,
	}
	for _, ref := range refs {
		owner := records.Owner(ref.Owner)
		t := target{queueName: d.view.names.queue(owner.Queue()), Priority: owner.Priority(), Seq: ref.Seq}
		t.Held = !t.Deleted && d.view.Queued(ref)
		if t.Held {
			dumped.References++
		}
		if expires := (qindex.Entry{}).WithTag(ref.Tag).Expires; expires != 0 {
			t.Expires = time.UnixMilli(expires).UTC()
		}
		dumped.Queues = append(dumped.Queues, t)
	}
	isText := utf8.Valid(m.Body)
	if limit := d.selection.BodyBytes; limit >= 0 && limit < len(m.Body) {
		for isText && !utf8.RuneStart(m.Body[limit]) {
			limit--
		}
		dumped.body = m.Body[:limit]
	}
	if isText {
		dumped.Text = new(string(dumped.body))
	} else {
		dumped.Binary = dumped.body
	}
	return dumped
}

func describeProperties(m *queue.Content) map[string]any {
	var p wire.Properties
	if err := message.Parse(m, &p); err != nil {
		return map[string]any{"undecodable_base64": m.Properties}
	}
	headers, _ := wire.DecodeTable(p.Headers) // Parse has checked them
	set := map[string]any{}
	for _, property := range [...]struct {
		flag  uint16
		name  string
		value any
	}{
		{wire.FlagContentType, "content_type", p.ContentType}, {wire.FlagContentEncoding, "content_encoding", p.ContentEncoding},
		{wire.FlagHeaders, "headers", headers}, {wire.FlagDeliveryMode, "delivery_mode", p.DeliveryMode},
		{wire.FlagPriority, "priority", p.Priority}, {wire.FlagCorrelationID, "correlation_id", p.CorrelationID},
		{wire.FlagReplyTo, "reply_to", p.ReplyTo}, {wire.FlagExpiration, "expiration", p.Expiration},
		{wire.FlagMessageID, "message_id", p.MessageID}, {wire.FlagTimestamp, "timestamp", p.Timestamp},
		{wire.FlagType, "type", p.Type}, {wire.FlagUserID, "user_id", p.UserID},
		{wire.FlagAppID, "app_id", p.AppID}, {wire.FlagClusterID, "cluster_id", p.ClusterID},
	} {
		if p.Flags&property.flag != 0 {
			set[property.name] = jsonValue(property.value)
		}
	}
	return set
}

// jsonValue returns a field's value in a form that JSON carries without loss.
func jsonValue(value any) any {
	switch v := value.(type) {
	case wire.Table:
		table := map[string]any{}
		for name, field := range v {
			table[name] = jsonValue(field)
		}
		return table
	case []any:
		array := make([]any, len(v))
		for i, element := range v {
			array[i] = jsonValue(element)
		}
		return array
	case string:
		return jsonValue([]byte(v))
	case []byte:
		if utf8.Valid(v) {
			return string(v)
		}
		return map[string]any{"base64": v}
	case wire.Decimal:
		return json.Number(fmt.Sprintf("%de-%d", v.Value, v.Scale))
	case float32:
		return jsonValue(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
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
		p.field("queue", "%s: %s from seq %d%s", gone.queueName, extent, gone.From, atPriority(gone.Priority))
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
		p.field("exchange", "%s", cmp.Or(printable.Unambiguous(m.Exchange), "(default)"))
		p.field("routing_key", "%q", m.RoutingKey)
		for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
			value, _ := jsonText(m.Properties[name]) // jsonValue left nothing that fails
			p.field(name, "%s", value)
		}
		body := strconv.Quote(string(m.body))
		if len(m.body) < m.BodySize {
			body += fmt.Sprintf("… (%s in all)", size(int64(m.BodySize)))
		}
		p.field("body", "%s", body)
	}
	p.line("")
}

func atPriority(priority uint8) string {
	if priority == 0 {
		return ""
	}
	return fmt.Sprint(" at priority ", priority)
}
