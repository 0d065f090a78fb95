package mgmt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	// operatorPolicyComponent is where definitions files keep operator policies.
	operatorPolicyComponent = "operator_policy"
	queueTypeArgument       = "x-queue-type"
	reservedPrefix          = "amq."
)

// section is one array of a definitions file. An error from read means that
// the file is malformed.
type section struct {
	key     string
	inVHost bool
	read    func(in *importer, item []byte) error
}

// sections refer only to those before them.
var sections = []section{
	{"users", false, (*importer).user},
	{"vhosts", false, (*importer).vhost},
	{"permissions", false, (*importer).permission},
	{"topic_permissions", false, (*importer).topicPermission},
	{"global_parameters", false, (*importer).globalParameter},
	{"parameters", true, (*importer).parameter},
	{"policies", true, (*importer).policy},
	{"exchanges", true, (*importer).exchange},
	{"queues", true, (*importer).queue},
	{"bindings", true, (*importer).binding},
}

// decodeItem reads an object that must have certain keys.
func decodeItem(item []byte, v any, required ...string) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(item, &fields) != nil {
		return errors.New("it must be a JSON object")
	}
	for _, key := range required {
		if value := fields[key]; value == nil || string(value) == "null" {
			return fmt.Errorf("'%s' is missing", key)
		}
	}
	return json.Unmarshal(item, v)
}

// decodeIn is decodeItem for an item whose vhost the import may override.
func (in *importer) decodeIn(vhost *string, item []byte, v any, required ...string) error {
	if err := decodeItem(item, v, required...); err != nil {
		return err
	}
	*vhost = cmp.Or(in.into, *vhost)
	if *vhost == "" {
		return errors.New("'vhost' is missing; to import one vhost's export, name the vhost to put it in")
	}
	return nil
}

// add takes an object or, given a refusal, notes that it is skipped.
func (in *importer) add(kind meta.Kind, vhost, name string, o meta.Object, refusal error) {
	item := importItem{Kind: string(kind), VHost: vhost, Name: name, object: o}
	if refusal != nil {
		item.Reason = refusal.Error()
	}
	in.items = append(in.items, item)
}

// canonical writes valid JSON with sorted keys and no spaces.
func canonical(raw json.RawMessage) json.RawMessage {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	raw, _ = json.Marshal(value)
	return raw
}

// asObject turns an array of pairs, which is how rabbitmqctl writes some
// objects, into the object. It leaves any other value as it is.
func asObject(raw json.RawMessage) json.RawMessage {
	var pairs [][]json.RawMessage
	if json.Unmarshal(raw, &pairs) != nil {
		return canonical(raw)
	}
	fields := map[string]json.RawMessage{}
	for _, pair := range pairs {
		var key string
		if len(pair) != 2 || json.Unmarshal(pair[0], &key) != nil {
			return canonical(raw)
		}
		fields[key] = canonical(pair[1])
	}
	raw, _ = json.Marshal(fields)
	return raw
}

// md5Versions wrote MD5 hashes, and did not name the algorithm.
var md5Versions = regexp.MustCompile(`^3\.[0-5]\.`)

func (in *importer) user(item []byte) error {
	var u struct {
		userRequest
		Limits json.RawMessage `json:"limits"`
	}
	if err := decodeItem(item, &u, "name"); err != nil {
		return err
	}
	if u.Limits != nil && json.Unmarshal(asObject(u.Limits), &u.userRequest.Limits) != nil {
		return errors.New("'limits' must be an object of whole numbers")
	}
	if u.Algorithm == "" && md5Versions.MatchString(in.header.version) {
		u.Algorithm = password.MD5
	}
	var user meta.User
	in.broker.View(func(s *meta.State) { user, _ = s.User(u.Name) })
	user, refusal := u.define(user)
	in.add(meta.KindUser, "", u.Name, user, refusal)
	return nil
}

func (in *importer) vhost(item []byte) error {
	var v struct {
		Name string `json:"name"`
		vhostMetadata
		Metadata json.RawMessage `json:"metadata"`
		Limits   json.RawMessage `json:"limits"`
	}
	if err := decodeItem(item, &v, "name"); err != nil {
		return err
	}
	if v.Metadata != nil {
		if err := json.Unmarshal(asObject(v.Metadata), &v.vhostMetadata); err != nil {
			return errors.New("'metadata' must be an object with a description, tags and a default_queue_type")
		}
	}
	in.add(meta.KindVHost, "", v.Name, v.define(v.Name), nil)
	if limits := asObject(v.Limits); v.Limits != nil && string(limits) != "{}" {
		in.add(meta.KindParameter, v.Name, broker.VHostLimitsComponent+"/"+vhostLimitsName,
			meta.Parameter{VHost: v.Name, Component: broker.VHostLimitsComponent, Name: vhostLimitsName, Value: limits}, nil)
	}
	return nil
}

func (in *importer) permission(item []byte) error {
	var p permissionJSON
	err := decodeItem(item, &p, "user", "vhost", "configure", "write", "read")
	in.add(meta.KindPermission, p.VHost, p.User, meta.Permission(p), nil)
	return err
}

func (in *importer) topicPermission(item []byte) error {
	var p topicPermissionJSON
	err := decodeItem(item, &p, "user", "vhost", "exchange", "write", "read")
	in.add(meta.KindTopicPermission, p.VHost, p.User+" on "+p.Exchange, meta.TopicPermission(p), nil)
	return err
}

func (in *importer) globalParameter(item []byte) error {
	var p parameterJSON
	if err := decodeItem(item, &p, "name", "value"); err != nil {
		return err
	}
	if p.Name == "cluster_tags" {
		p.Value = asObject(p.Value)
	}
	var refusal error
	if p.Name == broker.ClusterNameParameter {
		refusal = in.checkClusterName(p.Value)
	}
	if p.Name != ClusterIDParameter && p.Name != broker.MembersParameter { // the node keeps its own
		in.add("global parameter", "", p.Name, meta.Parameter{Name: p.Name, Value: canonical(p.Value)}, refusal)
	}
	return nil
}

func (in *importer) parameter(item []byte) error {
	var p parameterJSON
	if err := in.decodeIn(&p.VHost, item, &p, "component", "name", "value"); err != nil {
		return err
	}
	switch p.Component {
	case "":
		return errors.New("'component' is empty")
	case operatorPolicyComponent:
		var policy policyJSON
		if err := decodeItem(asObject(p.Value), &policy, "pattern", "definition"); err != nil {
			return fmt.Errorf("in 'value': %w", err)
		}
		policy.VHost = p.VHost
		policy.Name = p.Name
		in.addPolicy("operator policy", &policy, true)
		return nil
	case broker.VHostLimitsComponent:
		p.Value = asObject(p.Value)
	}
	in.add(meta.KindParameter, p.VHost, p.Component+"/"+p.Name,
		meta.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: canonical(p.Value), Author: in.author}, nil)
	return nil
}

func (in *importer) policy(item []byte) error {
	var p policyJSON
	if err := in.decodeIn(&p.VHost, item, &p, "name", "pattern", "definition"); err != nil {
		return err
	}
	in.addPolicy(meta.KindPolicy, &p, false)
	return nil
}

func (in *importer) addPolicy(kind meta.Kind, p *policyJSON, operator bool) {
	p.Definition = asObject(p.Definition)
	policy, refusal := p.define(operator)
	in.add(kind, p.VHost, p.Name, policy, refusal)
}

func reservedName(name string) error {
	if name == "" || strings.HasPrefix(name, reservedPrefix) {
		return errors.New("the empty name and names that start with 'amq.' are reserved")
	}
	return nil
}

func (in *importer) exchange(item []byte) error {
	x := exchangeDefinition{Durable: true}
	err := in.decodeIn(&x.VHost, item, &x, "name", "type")
	in.add(meta.KindExchange, x.VHost, x.Name, x.define(), reservedName(x.Name))
	return err
}

// queueModules are the names that rabbitmqctl may give the queue types.
var queueModules = map[string]string{"rabbit_classic_queue": broker.ClassicType, "rabbit_quorum_queue": broker.QuorumType, "rabbit_stream_queue": "stream"}

func (in *importer) queue(item []byte) error {
	q := struct {
		queueDefinition
		Type string `json:"type"`
	}{queueDefinition: queueDefinition{Durable: true}}
	err := in.decodeIn(&q.VHost, item, &q, "name")
	def := q.define()
	named, _ := def.Arguments[queueTypeArgument].(string)
	if named == "undefined" { // left by RabbitMQ 3.13 in a vhost with no default
		named = ""
		delete(def.Arguments, queueTypeArgument)
	}
	def.Type = cmp.Or(named, queueModules[q.Type], q.Type)
	in.add(meta.KindQueue, q.VHost, q.Name, def, reservedName(q.Name))
	return err
}

func (in *importer) binding(item []byte) error {
	var b bindingDefinition
	if err := in.decodeIn(&b.VHost, item, &b, "source", "destination", "destination_type"); err != nil {
		return err
	}
	if kind := meta.Kind(b.DestinationType); kind != meta.KindQueue && kind != meta.KindExchange {
		return errors.New("'destination_type' must be queue or exchange")
	}
	in.add(meta.KindBinding, b.VHost, fmt.Sprintf("%s -> %s (%s)", b.Source, b.Destination, b.RoutingKey), b.define(), nil)
	return nil
}
