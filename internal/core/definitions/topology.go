package definitions

import (
	"cmp"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// VHostMetadata is the JSON form of all that a vhost has but its name.
type VHostMetadata struct {
	Description      string `json:"description"`
	Tags             Tags   `json:"tags"`
	DefaultQueueType string `json:"default_queue_type"`
}

// MetadataOf returns the JSON form of v, with the default queue type that is in force.
func MetadataOf(v meta.VHost) VHostMetadata {
	return VHostMetadata{
		Description:      v.Description,
		Tags:             v.Tags,
		DefaultQueueType: cmp.Or(v.DefaultQueueType, meta.FallbackQueueType),
	}
}

// Object returns the vhost of a name that m describes.
func (m VHostMetadata) Object(name string) meta.VHost {
	if m.DefaultQueueType == "undefined" { // how RabbitMQ 3 wrote its absence
		m.DefaultQueueType = ""
	}
	return meta.VHost{Name: name, Description: m.Description, Tags: m.Tags, DefaultQueueType: m.DefaultQueueType}
}

// Exchange is the JSON form of a meta.Exchange.
type Exchange struct {
	Name       string  `json:"name"`
	VHost      string  `json:"vhost,omitempty"`
	Type       string  `json:"type"`
	Durable    Boolean `json:"durable"`
	AutoDelete Boolean `json:"auto_delete"`
	Internal   Boolean `json:"internal"`
	Arguments  Table   `json:"arguments"`
}

// ExchangeOf returns the JSON form of x.
func ExchangeOf(x meta.Exchange) Exchange {
	return Exchange{
		Name:       x.Name,
		VHost:      x.VHost,
		Type:       x.Type,
		Durable:    Boolean(x.Durable),
		AutoDelete: Boolean(x.AutoDelete),
		Internal:   Boolean(x.Internal),
		Arguments:  Table(x.Arguments),
	}
}

// Object returns the exchange that x describes.
func (x *Exchange) Object() meta.Exchange {
	return meta.Exchange{
		VHost:      x.VHost,
		Name:       x.Name,
		Type:       x.Type,
		Durable:    bool(x.Durable),
		AutoDelete: bool(x.AutoDelete),
		Internal:   bool(x.Internal),
		Arguments:  wire.Table(x.Arguments),
	}
}

// Queue is the JSON form of a meta.Queue.
type Queue struct {
	Name       string  `json:"name"`
	VHost      string  `json:"vhost,omitempty"`
	Durable    Boolean `json:"durable"`
	AutoDelete Boolean `json:"auto_delete"`
	Arguments  Table   `json:"arguments"`
}

// QueueOf returns the JSON form of q.
func QueueOf(q *meta.Queue) Queue {
	return Queue{
		Name:       q.Name,
		VHost:      q.VHost,
		Durable:    Boolean(q.Durable),
		AutoDelete: Boolean(q.AutoDelete),
		Arguments:  Table(q.Arguments),
	}
}

// Object returns the queue that q describes.
func (q *Queue) Object() meta.Queue {
	return meta.Queue{
		VHost:      q.VHost,
		Name:       q.Name,
		Durable:    bool(q.Durable),
		AutoDelete: bool(q.AutoDelete),
		Arguments:  wire.Table(q.Arguments),
	}
}

// Binding is the JSON form of a meta.Binding.
type Binding struct {
	Source          string `json:"source"`
	VHost           string `json:"vhost,omitempty"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       Table  `json:"arguments"`
}

// BindingOf returns the JSON form of b.
func BindingOf(b meta.Binding) Binding {
	kind := meta.KindQueue
	if b.ToExchange {
		kind = meta.KindExchange
	}
	return Binding{
		Source:          b.Source,
		VHost:           b.VHost,
		Destination:     b.Destination,
		DestinationType: string(kind),
		RoutingKey:      b.Key,
		Arguments:       Table(b.Arguments),
	}
}

// Object returns the binding that b describes.
func (b *Binding) Object() meta.Binding {
	return meta.Binding{
		VHost:       b.VHost,
		Source:      b.Source,
		Destination: b.Destination,
		ToExchange:  b.DestinationType == string(meta.KindExchange),
		Key:         b.RoutingKey,
		Arguments:   wire.Table(b.Arguments),
	}
}
