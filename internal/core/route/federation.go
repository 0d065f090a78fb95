package route

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// FederationKind is the type of the exchange that a downstream broker declares
// in front of its buffer.
const FederationKind = "x-federation-upstream"

// ReceivedFrom is the header that lists the brokers a message has left, latest first.
const ReceivedFrom = "x-received-from"

// Downstream is a broker that takes federated messages.
type Downstream struct {
	// Name is its cluster's.
	Name, VHost string
	MaxHops     int64
}

// Arguments returns those of an exchange of FederationKind that feeds d.
func (d Downstream) Arguments() wire.Table {
	return wire.Table{"x-max-hops": d.MaxHops, "x-downstream-name": d.Name, "x-downstream-vhost": d.VHost}
}

func parseDownstream(arguments wire.Table) (d Downstream, err error) {
	d.MaxHops, _ = wire.Int(arguments["x-max-hops"])
	if d.MaxHops < 1 {
		return d, fmt.Errorf("an exchange of type %s needs x-max-hops, an integer above 0", FederationKind)
	}
	d.Name, err = optionalText(arguments, "x-downstream-name")
	if err != nil {
		return d, err
	}
	d.VHost, err = optionalText(arguments, "x-downstream-vhost")
	return d, err
}

func optionalText(arguments wire.Table, name string) (string, error) {
	value, given := arguments[name]
	text, isText := value.(string)
	if given && !isText {
		return "", fmt.Errorf("%s is a %s, not a string", name, wire.TypeName(value))
	}
	return text, nil
}

// Wants reports whether a message with these headers has a hop left, and has
// not been at d before.
func (d Downstream) Wants(headers []byte) bool {
	history, ok := wire.FindField(headers, ReceivedFrom)
	if !ok || history.Type != 'A' {
		return true
	}
	var hops int64
	for hop, rest, ok := wire.NextElement(history.Value); ok; hop, rest, ok = wire.NextElement(rest) {
		hops++
		if hop.Type == 'F' && HasText(hop.Value, "cluster-name", d.Name) && HasText(hop.Value, "vhost", d.VHost) {
			return false
		}
	}
	return hops < d.MaxHops
}

// HasText reports whether an encoded table has a string field with that value.
func HasText(fields []byte, name, value string) bool {
	f, ok := wire.FindField(fields, name)
	return ok && f.Type == 'S' && string(f.Value) == value
}

// federation is a fanout for the messages that its downstream wants.
type federation[D comparable] struct {
	fanout[D]
	downstream Downstream
}

func (*federation[D]) KeyOnly() bool { return false }

func (x *federation[D]) Match(m *Message, into []D) []D {
	if m.Properties != nil && !x.downstream.Wants(m.Properties.Headers) {
		return into
	}
	return x.fanout.Match(m, into)
}
