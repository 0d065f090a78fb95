package federation

import (
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/route"
	"github.com/siltmq/siltmq/replication/link"
)

// stamp adds a hop to the history of messages. It works on encoded fields, so
// that it allocates nothing and leaves the other headers as they were.
type stamp struct {
	target      []byte
	trustUserID bool
	// hop holds the fields that are the same for every message.
	hop []byte

	properties                wire.Properties
	headers, history, encoded []byte
	fields                    []byte
}

func newStamp(p *plan, hop wire.Table) stamp {
	const lengthPrefix = 4
	return stamp{target: []byte(p.name), trustUserID: p.trustUserID, hop: wire.AppendTable(nil, hop)[lengthPrefix:]}
}

// begin returns the message's earlier hops, or false if its properties are
// malformed, which the destination will then say.
func (s *stamp) begin(d *client.Delivery) (history []byte, ok bool) {
	if s.properties.Parse(d.Properties) != nil {
		return nil, false
	}
	s.headers = s.headers[:0]
	s.history = s.history[:0]
	s.fields = wire.AppendField(append(s.fields[:0], s.hop...), "redelivered", d.Redelivered)
	if f, found := wire.FindField(s.properties.Headers, route.ReceivedFrom); found && f.Type == 'A' {
		history = f.Value
	}
	return history, true
}

// finish gives the message the gathered headers and history.
func (s *stamp) finish(d *client.Delivery) {
	s.headers = appendSized(appendName(s.headers, route.ReceivedFrom), 'A', s.history)
	s.properties.Headers = s.headers
	s.properties.Flags |= wire.FlagHeaders
	if !s.trustUserID {
		s.properties.Flags &^= wire.FlagUserID
	}
	s.encoded = s.properties.Append(s.encoded[:0])
	d.Properties = s.encoded
}

func appendName(dst []byte, name string) []byte {
	return append(append(dst, byte(len(name))), name...)
}

func appendSized(dst []byte, kind byte, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(dst, kind), uint32(len(value))), value...)
}

type exchangeStamp struct {
	stamp
	downstream route.Downstream
}

func newExchangeStamp(p *plan, uri link.URI, upstreamCluster string) *exchangeStamp {
	hop := wire.Table{"uri": uri.String(), "exchange": p.remote, "cluster-name": upstreamCluster, "vhost": uri.VHost}
	return &exchangeStamp{stamp: newStamp(p, hop), downstream: p.downstream()}
}

func (s *exchangeStamp) address(d *client.Delivery) {
	d.Exchange = s.target
	history, ok := s.begin(d)
	if !ok {
		return
	}
	if !s.downstream.Wants(s.properties.Headers) {
		// No queue has the empty name, so it is confirmed in its turn and goes nowhere.
		d.Exchange = nil
		d.Key = nil
		d.Properties = nil
		d.Body = nil
		return
	}
	for f, rest, ok := wire.NextField(s.properties.Headers); ok; f, rest, ok = wire.NextField(rest) {
		if string(f.Name) != route.ReceivedFrom {
			s.headers = append(s.headers, f.Raw...)
		}
	}
	s.history = append(appendSized(s.history, 'F', s.fields), history...)
	s.finish(d)
}

type queueStamp struct {
	stamp
	uri, queue string
}

func newQueueStamp(p *plan, uri link.URI) *queueStamp {
	return &queueStamp{
		stamp: newStamp(p, wire.Table{"uri": uri.String(), "queue": p.remote}),
		uri:   uri.String(),
		queue: p.remote,
	}
}

func (s *queueStamp) address(d *client.Delivery) {
	exchange := d.Exchange
	key := d.Key
	d.Exchange = nil
	d.Key = s.target
	history, ok := s.begin(d)
	if !ok {
		return
	}
	const originalExchange, originalKey = "x-original-exchange", "x-original-routing-key"
	_, movedBefore := wire.FindField(s.properties.Headers, originalKey)
	movedBefore = movedBefore && len(history) > 0
	for f, rest, ok := wire.NextField(s.properties.Headers); ok; f, rest, ok = wire.NextField(rest) {
		switch string(f.Name) {
		case route.ReceivedFrom:
		case "CC": // the default exchange would send copies to the queues it names
			s.headers = append(appendName(s.headers, "x-original-cc"), f.Raw[1+len(f.Name):]...)
		case originalExchange, originalKey:
			if movedBefore {
				s.headers = append(s.headers, f.Raw...)
			}
		default:
			s.headers = append(s.headers, f.Raw...)
		}
	}
	if !movedBefore {
		s.headers = appendSized(appendName(s.headers, originalExchange), 'S', exchange)
		s.headers = appendSized(appendName(s.headers, originalKey), 'S', key)
	}

	// A message may go back and forth for ever, so a repeated hop is counted, not listed.
	var visits int64
	before := history
	after := []byte(nil)
	for hop, rest, ok := wire.NextElement(history); ok; hop, rest, ok = wire.NextElement(rest) {
		if hop.Type == 'F' && route.HasText(hop.Value, "uri", s.uri) && route.HasText(hop.Value, "queue", s.queue) {
			count, _ := wire.FindField(hop.Value, "visit-count")
			visits, _ = count.Int()
			before = history[:len(history)-len(rest)-len(hop.Raw)]
			after = rest
			break
		}
	}
	s.fields = binary.BigEndian.AppendUint64(append(appendName(s.fields, "visit-count"), 'l'), uint64(visits+1))
	s.history = append(append(appendSized(s.history, 'F', s.fields), before...), after...)
	s.finish(d)
}
