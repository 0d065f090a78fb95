package meta

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Kind names a type of Object, in words fit for an error message.
type Kind string

// The kinds of Object.
const (
	KindVHost           Kind = "vhost"
	KindExchange        Kind = "exchange"
	KindQueue           Kind = "queue"
	KindBinding         Kind = "binding"
	KindUser            Kind = "user"
	KindPermission      Kind = "permission"
	KindTopicPermission Kind = "topic permission"
	KindPolicy          Kind = "policy"
	KindParameter       Kind = "parameter"
)

// Object is one definition: a value, not a pointer, of one of the types below.
type Object interface{ key() key }

// key identifies an object, apart from a binding's arguments.
type key struct {
	kind        Kind
	vhost, name string
	// What a name alone does not tell apart: a binding's destination and routing
	// key, a topic permission's exchange, a parameter's component.
	second, third string
	// Set for a binding to an exchange and for an operator policy.
	variant bool
}

// VHost is a namespace, identified by Name.
type VHost struct {
	Name             string
	Description      string
	Tags             []string
	DefaultQueueType string
}

// Exchange is identified by VHost and Name.
type Exchange struct {
	VHost, Name string
	Type        string
	Durable     bool
	AutoDelete  bool
	Internal    bool
	Arguments   wire.Table
}

// Queue is identified by VHost and Name.
type Queue struct {
	// ID tells apart the incarnations of a name. Put assigns it, from 1 up.
	ID          uint64
	VHost, Name string
	Type        string
	Durable     bool
	AutoDelete  bool
	// Owner is the client session that holds the queue exclusively, or 0.
	Owner     uint64
	Arguments wire.Table
	// Home is the node that holds a classic queue. It is empty on a node that runs alone.
	Home string
	// Members are a quorum queue's first replicas.
	Members []uint64
	// Deletion is nil unless the queue is deleted, and kept for an undo. Its VHost and
	// ID identify it then. It is no part of the stable API.
	Deletion *Deletion
}

// A queue whose name has DelayPrefix, and whose DelayArgument names an
// exchange, holds that exchange's delayed messages and is deleted with it.
const (
	DelayPrefix   = "amq.delayed"
	DelayArgument = "x-delayed-exchange"
)

// Delays returns the exchange whose delayed messages q holds, if it does.
func (q Queue) Delays() (exchange string, ok bool) { return q.owningExchange() }

// owningExchange returns the exchange that keeps q for its own use, if one does. Such
// a queue takes no binding, and is deleted with its exchange. What it is for does not matter here.
func (q Queue) owningExchange() (exchange string, ok bool) {
	if !strings.HasPrefix(q.Name, DelayPrefix) || q.Deletion != nil {
		return "", false
	}
	exchange, ok = q.Arguments[DelayArgument].(string)
	return exchange, ok
}

// Binding leads from an exchange to a queue or another exchange. All its fields
// identify it, Arguments by wire.Equal.
type Binding struct {
	VHost               string
	Source, Destination string
	ToExchange          bool
	Key                 string
	Arguments           wire.Table
}

// User is identified by Name.
type User struct {
	Name         string
	PasswordHash []byte
	Algorithm    string
	Tags         []string
	Limits       map[string]int
}

// Permission holds the patterns of the names that User may touch in VHost, and
// is identified by those two.
type Permission struct {
	User, VHost            string
	Configure, Write, Read string
}

// TopicPermission holds the patterns of the routing keys that User may use on
// Exchange in VHost, and is identified by those three. The exchange need not exist.
type TopicPermission struct {
	User, VHost, Exchange string
	Write, Read           string
}

// Policy is identified by VHost, Name and Operator.
type Policy struct {
	VHost, Name string
	Operator    bool
	Pattern     string
	ApplyTo     string
	Priority    int
	Definition  json.RawMessage
}

// Parameter is identified by VHost, Component and Name. It is global when the
// first two are empty.
type Parameter struct {
	VHost, Component, Name string
	Value                  json.RawMessage
	// Author is the user who set it, and whose permissions it runs with. It is
	// empty when that was the node's owner.
	Author string
}

func (v VHost) key() key    { return key{kind: KindVHost, name: v.Name} }
func (e Exchange) key() key { return key{kind: KindExchange, vhost: e.VHost, name: e.Name} }
func (u User) key() key     { return key{kind: KindUser, name: u.Name} }

func (q Queue) key() key {
	if q.Deletion != nil {
		return key{kind: kindHiddenQueue, vhost: q.VHost, name: strconv.FormatUint(q.ID, 10)}
	}
	return key{kind: KindQueue, vhost: q.VHost, name: q.Name}
}

func (b Binding) key() key {
	return key{kind: KindBinding, vhost: b.VHost, name: b.Source, second: b.Destination, third: b.Key, variant: b.ToExchange}
}

func (p Permission) key() key {
	return key{kind: KindPermission, vhost: p.VHost, name: p.User}
}

func (p TopicPermission) key() key {
	return key{kind: KindTopicPermission, vhost: p.VHost, name: p.User, second: p.Exchange}
}

func (p Policy) key() key {
	return key{kind: KindPolicy, vhost: p.VHost, name: p.Name, variant: p.Operator}
}

func (p Parameter) key() key {
	return key{kind: KindParameter, vhost: p.VHost, name: p.Name, second: p.Component}
}

func (b Binding) source() key { return Exchange{VHost: b.VHost, Name: b.Source}.key() }

func (b Binding) destination() key {
	if b.ToExchange {
		return Exchange{VHost: b.VHost, Name: b.Destination}.key()
	}
	return Queue{VHost: b.VHost, Name: b.Destination}.key()
}

// references lists what must exist for as long as o does.
func references(o Object) []key {
	vhost := VHost{Name: o.key().vhost}.key()
	switch o := o.(type) {
	case VHost, User:
		return nil
	case Queue:
		if exchange, owned := o.owningExchange(); owned {
			return []key{vhost, Exchange{VHost: o.VHost, Name: exchange}.key()}
		}
	case Binding:
		return []key{vhost, o.source(), o.destination()}
	case Permission, TopicPermission:
		return []key{vhost, User{Name: o.key().name}.key()}
	case Parameter:
		if o.VHost == "" && (o.Component == "" || o.Component == blockComponent) {
			return nil
		}
	}
	return []key{vhost}
}

// standardExchanges lists the exchanges that every vhost starts with.
func standardExchanges(vhost string) []Exchange {
	return []Exchange{
		{VHost: vhost, Name: "", Type: "direct", Durable: true},
		{VHost: vhost, Name: "amq.direct", Type: "direct", Durable: true},
		{VHost: vhost, Name: "amq.fanout", Type: "fanout", Durable: true},
		{VHost: vhost, Name: "amq.topic", Type: "topic", Durable: true},
		{VHost: vhost, Name: "amq.headers", Type: "headers", Durable: true},
		{VHost: vhost, Name: "amq.match", Type: "headers", Durable: true},
		{VHost: vhost, Name: "amq.rabbitmq.trace", Type: "topic", Durable: true, Internal: true},
	}
}
