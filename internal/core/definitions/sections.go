package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// section is one array of a definitions file. An error from read means that
// the file is malformed.
type section struct {
	key string
	// inVHost says that the items belong to a vhost, and so are part of its export.
	inVHost bool
	read    func(in *Import, text []byte) error
}

// sections are in the order of import: each refers only to those before it.
var sections = []section{
	{key: "users", read: (*Import).readUser},
	{key: "vhosts", read: (*Import).readVHost},
	{key: "permissions", read: (*Import).readPermission},
	{key: "topic_permissions", read: (*Import).readTopicPermission},
	{key: "global_parameters", read: (*Import).readGlobalParameter},
	{key: "parameters", inVHost: true, read: (*Import).readParameter},
	{key: "policies", inVHost: true, read: (*Import).readPolicy},
	{key: "exchanges", inVHost: true, read: (*Import).readExchange},
	{key: "queues", inVHost: true, read: (*Import).readQueue},
	{key: "bindings", inVHost: true, read: (*Import).readBinding},
}

// decodeItem reads an object that must have certain keys.
func decodeItem(text []byte, v any, required ...string) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil {
		return errors.New("it must be a JSON object")
	}
	for _, key := range required {
		if value := fields[key]; value == nil || string(value) == "null" {
			return fmt.Errorf("'%s' is missing", key)
		}
	}
	return json.Unmarshal(text, v)
}

// decodeIn is decodeItem for an item whose vhost the import may override.
func (in *Import) decodeIn(vhost *string, text []byte, v any, required ...string) error {
	if err := decodeItem(text, v, required...); err != nil {
		return err
	}
	*vhost = cmp.Or(in.VHost, *vhost)
	if *vhost == "" {
		return errors.New("'vhost' is missing; to import one vhost's export, name the vhost to put it in")
	}
	return nil
}

// add takes an object or, given a refusal, notes that it is skipped.
func (in *Import) add(kind meta.Kind, vhost, name string, o meta.Object, refusal error) {
	it := item{Skipped: Skipped{Kind: string(kind), VHost: vhost, Name: name}, object: o}
	if refusal != nil {
		it.Reason = refusal.Error()
	}
	in.items = append(in.items, it)
}

// md5Versions wrote MD5 hashes, and did not name the algorithm.
var md5Versions = regexp.MustCompile(`^3\.[0-5]\.`)

func (in *Import) readUser(text []byte) error {
	var u struct {
		UserChange
		Limits json.RawMessage `json:"limits"`
	}
	if err := decodeItem(text, &u, "name"); err != nil {
		return err
	}
	if u.Limits != nil && json.Unmarshal(asObject(u.Limits), &u.UserChange.Limits) != nil {
		return errors.New("'limits' must be an object of whole numbers")
	}
	if u.Algorithm == "" && md5Versions.MatchString(in.header.version) {
		u.Algorithm = password.MD5
	}
	var user meta.User
	if in.User != nil {
		user = in.User(u.Name)
	}
	user, refusal := u.AppliedTo(user)
	in.add(meta.KindUser, "", u.Name, user, refusal)
	return nil
}

func (in *Import) readVHost(text []byte) error {
	var v struct {
		Name string `json:"name"`
		VHostMetadata
		Metadata json.RawMessage `json:"metadata"`
		Limits   json.RawMessage `json:"limits"`
	}
	if err := decodeItem(text, &v, "name"); err != nil {
		return err
	}
	if v.Metadata != nil {
		if err := json.Unmarshal(asObject(v.Metadata), &v.VHostMetadata); err != nil {
			return errors.New("'metadata' must be an object with a description, tags and a default_queue_type")
		}
	}
	in.add(meta.KindVHost, "", v.Name, v.Object(v.Name), nil)
	if limits := asObject(v.Limits); v.Limits != nil && string(limits) != "{}" {
		in.add(meta.KindParameter, v.Name, meta.VHostLimitsComponent+"/"+VHostLimitsName,
			meta.Parameter{VHost: v.Name, Component: meta.VHostLimitsComponent, Name: VHostLimitsName, Value: limits}, nil)
	}
	return nil
}

func (in *Import) readPermission(text []byte) error {
	var p Permission
	err := decodeItem(text, &p, "user", "vhost", "configure", "write", "read")
	in.add(meta.KindPermission, p.VHost, p.User, meta.Permission(p), nil)
	return err
}

func (in *Import) readTopicPermission(text []byte) error {
	var p TopicPermission
	err := decodeItem(text, &p, "user", "vhost", "exchange", "write", "read")
	in.add(meta.KindTopicPermission, p.VHost, p.User+" on "+p.Exchange, meta.TopicPermission(p), nil)
	return err
}

func (in *Import) readGlobalParameter(text []byte) error {
	var p Parameter
	if err := decodeItem(text, &p, "name", "value"); err != nil {
		return err
	}
	if p.Name == "cluster_tags" {
		p.Value = asObject(p.Value)
	}
	var refusal error
	if p.Name == meta.ClusterNameParameter {
		refusal = in.checkClusterName(p.Value)
	}
	if p.Name != ClusterIDParameter && p.Name != meta.MembersParameter { // the node keeps its own
		in.add("global parameter", "", p.Name, meta.Parameter{Name: p.Name, Value: canonical(p.Value)}, refusal)
	}
	return nil
}

func (in *Import) readParameter(text []byte) error {
	var p Parameter
	if err := in.decodeIn(&p.VHost, text, &p, "component", "name", "value"); err != nil {
		return err
	}
	switch p.Component {
	case "":
		return errors.New("'component' is empty")
	case operatorPolicyComponent:
		var policy Policy
		if err := decodeItem(asObject(p.Value), &policy, "pattern", "definition"); err != nil {
			return fmt.Errorf("in 'value': %w", err)
		}
		policy.VHost = p.VHost
		policy.Name = p.Name
		in.addPolicy("operator policy", &policy, true)
		return nil
	case meta.VHostLimitsComponent:
		p.Value = asObject(p.Value)
	}
	in.add(meta.KindParameter, p.VHost, p.Component+"/"+p.Name,
		meta.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: canonical(p.Value), Author: in.Author}, nil)
	return nil
}

func (in *Import) readPolicy(text []byte) error {
	var p Policy
	if err := in.decodeIn(&p.VHost, text, &p, "name", "pattern", "definition"); err != nil {
		return err
	}
	in.addPolicy(meta.KindPolicy, &p, false)
	return nil
}

func (in *Import) addPolicy(kind meta.Kind, p *Policy, operator bool) {
	p.Definition = asObject(p.Definition)
	policy, refusal := p.Object(operator)
	in.add(kind, p.VHost, p.Name, policy, refusal)
}

func (in *Import) readExchange(text []byte) error {
	x := Exchange{Durable: true}
	err := in.decodeIn(&x.VHost, text, &x, "name", "type")
	in.add(meta.KindExchange, x.VHost, x.Name, x.Object(), checkNotReserved(x.Name))
	return err
}

// queueModule matches the name that rabbitmqctl may give a queue type, which is that of its Erlang module.
var queueModule = regexp.MustCompile(`^rabbit_(.+)_queue$`)

func (in *Import) readQueue(text []byte) error {
	q := struct {
		Queue
		Type string `json:"type"`
	}{Queue: Queue{Durable: true}}
	err := in.decodeIn(&q.VHost, text, &q, "name")
	def := q.Object()
	named, _ := def.Arguments[queueTypeArgument].(string)
	if named == "undefined" { // left by RabbitMQ 3.13 in a vhost with no default
		named = ""
		delete(def.Arguments, queueTypeArgument)
	}
	def.Type = cmp.Or(named, queueModule.ReplaceAllString(q.Type, "$1"))
	in.add(meta.KindQueue, q.VHost, q.Name, def, checkNotReserved(q.Name))
	return err
}

func (in *Import) readBinding(text []byte) error {
	var b Binding
	if err := in.decodeIn(&b.VHost, text, &b, "source", "destination", "destination_type"); err != nil {
		return err
	}
	if kind := meta.Kind(b.DestinationType); kind != meta.KindQueue && kind != meta.KindExchange {
		return errors.New("'destination_type' must be queue or exchange")
	}
	in.add(meta.KindBinding, b.VHost, fmt.Sprintf("%s -> %s (%s)", b.Source, b.Destination, b.RoutingKey), b.Object(), nil)
	return nil
}
