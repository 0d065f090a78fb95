package federation

import (
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/route"
	"github.com/siltmq/siltmq/replication/link"
)

// hopRecorder adds a hop to the history of messages. It works on encoded fields, so
// that it allocates nothing and leaves the other headers as they were.
type hopRecorder struct {
	target      []byte
	trustUserID bool
	// hop holds the fields that are the same for every message.
	hop []byte

	// These are reused for each message. fields is the new hop, and history the array of all hops.
	properties                wire.Properties
	headers, history, encoded []byte
	fields                    []byte
}

func newHopRecorder(p *plan, hop wire.Table) hopRecorder {
	const lengthPrefix = 4
	return hopRecorder{target: []byte(p.name), trustUserID: p.trustUserID, hop: wire.AppendTable(nil, hop)[lengthPrefix:]}
}

// begin returns the message's earlier hops, or false if its properties cannot be
// parsed. They then go as they are, for the destination to judge.
func (s *hopRecorder) begin(d *client.Delivery) (history []byte, ok bool) {
	if s.properties.Parse(d.Properties) != nil {
		return nil, false
	}
	s.headers = s.headers[:0]
	s.history = s.history[:0]
	s.fields = append(s.fields[:0], s.hop...)
	s.fields = wire.AppendField(s.fields, "redelivered", d.Redelivered)
	if f, found := wire.FindField(s.properties.Headers, route.ReceivedFrom); found && f.Type == 'A' {
		history = f.Value
	}
	return history, true
}

// finish gives the message the gathered headers and history.
func (s *hopRecorder) finish(d *client.Delivery) {
	s.addHeader(route.ReceivedFrom, 'A', s.history)
	s.properties.Headers = s.headers
	s.properties.Flags |= wire.FlagHeaders
	if !s.trustUserID {
		s.properties.Flags &^= wire.FlagUserID
	}
	s.encoded = s.properties.Append(s.encoded[:0])
	d.Properties = s.encoded
}

// addHeader gathers a header of a type whose value has a length prefix.
func (s *hopRecorder) addHeader(name string, kind byte, value []byte) {
	s.headers = appendName(s.headers, name)
	s.headers = appendSized(s.headers, kind, value)
}

func appendName(dst []byte, name string) []byte {
	dst = append(dst, byte(len(name)))
	return append(dst, name...)
}

func appendSized(dst []byte, kind byte, value []byte) []byte {
	dst = append(dst, kind)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(value)))
	return append(dst, value...)
}

// exchangeRecorder addresses messages to a federated exchange.
type exchangeRecorder struct {
	hopRecorder
	downstream route.Downstream
}

func newExchangeRecorder(p *plan, uri link.URI, upstreamCluster string) *exchangeRecorder {
	hop := wire.Table{"uri": uri.String(), "exchange": p.remote, "cluster-name": upstreamCluster, "vhost": uri.VHost}
	return &exchangeRecorder{hopRecorder: newHopRecorder(p, hop), downstream: p.downstream()}
}

func (s *exchangeRecorder) address(d *client.Delivery) {
	d.Exchange = s.target
	history, ok := s.begin(d)
	if !ok {
		return
	}
	if !s.downstream.Wants(s.properties.Headers) {
		// It has been here before, or has used up its hops. No queue has the empty
		// name, so it goes nowhere, and is confirmed in order with the others.
		d.Exchange = nil
		d.Key = nil
		d.Properties = nil
		d.Body = nil
		return
	}
	s.headers = message.AppendFieldsExcept(s.headers, s.properties.Headers, route.ReceivedFrom)
	s.history = appendSized(s.history, 'F', s.fields)
	s.history = append(s.history, history...)
	s.finish(d)
}

// queueRecorder addresses messages to a federated queue, and keeps their first address in headers.
type queueRecorder struct {
	hopRecorder
	uri, queue string
}

func newQueueRecorder(p *plan, uri link.URI) *queueRecorder {
	return &queueRecorder{
		hopRecorder: newHopRecorder(p, wire.Table{"uri": uri.String(), "queue": p.remote}),
		uri:         uri.String(),
		queue:       p.remote,
	}
}

func (s *queueRecorder) address(d *client.Delivery) {
	exchange := d.Exchange
	key := d.Key
	d.Exchange = nil
	d.Key = s.target
	history, ok := s.begin(d)
	if !ok {
		return
	}
	const originalExchange = "x-original-exchange"
	const originalKey = "x-original-routing-key"
	_, hasOriginalKey := wire.FindField(s.properties.Headers, originalKey)
	movedBefore := hasOriginalKey && len(history) > 0
	for f, rest, ok := wire.NextField(s.properties.Headers); ok; f, rest, ok = wire.NextField(rest) {
		switch string(f.Name) {
		case route.ReceivedFrom:
		case "CC": // the default exchange would send copies to the queues it names
			s.headers = appendName(s.headers, "x-original-cc")
			s.headers = append(s.headers, f.Raw[1+len(f.Name):]...)
		case originalExchange, originalKey:
			if movedBefore {
				s.headers = append(s.headers, f.Raw...)
			}
		default:
			s.headers = append(s.headers, f.Raw...)
		}
	}
	if !movedBefore {
		s.addHeader(originalExchange, 'S', exchange)
		s.addHeader(originalKey, 'S', key)
	}
	s.countHop(history)
	s.finish(d)
}

// countHop puts this hop first in the history. A message may go back and forth
// for ever, so a repeated hop is counted, and not listed again.
func (s *queueRecorder) countHop(history []byte) {
	var visits int64
	before := history
	var after []byte
	for hop, rest, ok := wire.NextElement(history); ok; hop, rest, ok = wire.NextElement(rest) {
		if hop.Type == 'F' && route.HasText(hop.Value, "uri", s.uri) && route.HasText(hop.Value, "queue", s.queue) {
			count, _ := wire.FindField(hop.Value, "visit-count")
			visits, _ = count.Int()
			before = history[:len(history)-len(rest)-len(hop.Raw)]
			after = rest
			break
		}
	}
	s.fields = appendName(s.fields, "visit-count")
	s.fields = append(s.fields, 'l')
	s.fields = binary.BigEndian.AppendUint64(s.fields, uint64(visits+1))
	s.history = appendSized(s.history, 'F', s.fields)
	s.history = append(s.history, before...)
	s.history = append(s.history, after...)
}
