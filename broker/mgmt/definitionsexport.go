package mgmt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"mime"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const productName = "SiltMQ"

// export is a definitions file by section.
type export map[string][]exported

type exported struct {
	vhost, name string
	item        any
}

func (e export) add(section, vhost, name string, item any) {
	e[section] = append(e[section], exported{vhost: vhost, name: name, item: item})
}

// sorted orders a section by its content alone, so that equal definitions
// give equal files.
func (e export) sorted(section string) []json.RawMessage {
	items := e[section]
	for i := range items {
		items[i].item, _ = json.Marshal(items[i].item) // all of it was checked when it was defined
	}
	slices.SortFunc(items, func(a, b exported) int {
		return cmp.Or(cmp.Compare(a.vhost, b.vhost), cmp.Compare(a.name, b.name), bytes.Compare(a.item.([]byte), b.item.([]byte)))
	})
	encoded := make([]json.RawMessage, len(items))
	for i := range items {
		encoded[i] = items[i].item.([]byte)
	}
	return encoded
}

// exportMemory estimates what an export of everything takes, at a kilobyte for each object.
func exportMemory(s *meta.State) (size int64) {
	for _, kind := range []meta.Kind{meta.KindExchange, meta.KindQueue, meta.KindBinding, meta.KindUser, meta.KindPermission, meta.KindPolicy, meta.KindParameter} {
		size += int64(s.Total(kind)) << 10
	}
	return size
}

func (s *Server) exportDefinitions(c *call) (any, error) {
	if err := c.chargeUpTo(view(c, exportMemory)); err != nil {
		return nil, err
	}
	file := object{"rabbit_version": rabbitVersion, "rabbitmq_version": rabbitVersion, "product_name": productName, "product_version": s.config.Version}
	vhost, single := c.names["vhost"]
	e := export{}
	if single {
		file["rabbitmq_definition_format"] = "single_virtual_host"
		file["original_vhost_name"] = vhost
		s.broker.View(func(state *meta.State) { e.addContents(state, vhost, "") })
	} else {
		file["rabbitmq_definition_format"], file["original_cluster_name"] = "cluster", s.broker.ClusterName()
		s.broker.View(func(state *meta.State) {
			e.addAll(state)
			if hasLookalikeName(state) {
				file[chosenNameKey] = true
			}
		})
	}
	for _, section := range sections {
		if section.inVHost || !single {
			file[section.key] = e.sorted(section.key)
		}
	}
	if name := c.URL.Query().Get("download"); name != "" {
		c.response.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return file, nil
}

func (e export) addAll(s *meta.State) {
	for u := range s.Users() {
		e.add("users", "", u.Name, showUser(u))
	}
	for p := range s.Parameters("") {
		generated := p.Name == ClusterIDParameter || p.Name == broker.ClusterNameParameter && hasGeneratedName(s)
		if !generated && !isInternal(p) {
			p.Value = canonical(p.Value)
			e.add("global_parameters", "", p.Name, showParameter(p))
		}
	}
	for v := range s.VHosts() {
		e.add("vhosts", "", v.Name, object{"name": v.Name, "description": v.Description, "tags": tags(v.Tags), "metadata": metadataOf(v)})
		for p := range s.Permissions(v.Name) {
			e.add("permissions", v.Name, p.User, showPermission(p))
		}
		for p := range s.TopicPermissions(v.Name) {
			e.add("topic_permissions", v.Name, p.User, showTopicPermission(p))
		}
		e.addContents(s, v.Name, v.Name)
	}
}

// addContents adds what a vhost holds, as belonging to the vhost shownAs.
func (e export) addContents(s *meta.State, vhost, shownAs string) {
	for p := range s.Parameters(vhost) {
		p.VHost, p.Value = shownAs, canonical(p.Value)
		if !isInternal(p) {
			e.add("parameters", vhost, p.Name, showParameter(p))
		}
	}
	for p := range s.Policies(vhost) {
		p.Definition = withoutMirroring(p.Definition)
		if p.Definition == nil {
			continue
		}
		p.VHost = shownAs
		if !p.Operator {
			e.add("policies", vhost, p.Name, showPolicy(p))
			continue
		}
		value := object{"pattern": p.Pattern, "definition": p.Definition, "priority": p.Priority, "apply-to": p.ApplyTo}
		item := object{"component": operatorPolicyComponent, "name": p.Name, "value": value}
		if shownAs != "" {
			item["vhost"] = shownAs
		}
		e.add("parameters", vhost, p.Name, item)
	}
	e.addTopology(s, vhost, shownAs)
}

// withoutMirroring drops a policy's ha-* keys, which do nothing here and make
// RabbitMQ 4 refuse the file. It returns nil if no other key is left.
func withoutMirroring(definition json.RawMessage) json.RawMessage {
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(definition, &keys) // it was checked when it was set
	maps.DeleteFunc(keys, func(key string, _ json.RawMessage) bool { return strings.HasPrefix(key, "ha-") })
	if len(keys) == 0 {
		return nil
	}
	definition, _ = json.Marshal(keys)
	return definition
}

func (e export) addTopology(s *meta.State, vhost, shownAs string) {
	// What an import will find or make, and so can bind.
	exchanges := map[string]bool{}
	queues := map[string]bool{}
	for x := range s.Exchanges(vhost) {
		exchanges[x.Name] = x.Durable
		x.VHost = shownAs
		if x.Durable && reservedName(x.Name) == nil {
			e.add("exchanges", vhost, x.Name, showExchangeDefinition(x))
		}
	}
	for q := range s.Queues(vhost) {
		if !q.Durable || q.Owner != 0 || reservedName(q.Name) != nil {
			continue
		}
		queues[q.Name] = true
		// Without its type, RabbitMQ would give a queue the vhost's default.
		arguments := object{queueTypeArgument: q.Type}
		maps.Copy(arguments, q.Arguments)
		q.VHost = shownAs
		q.Arguments = arguments
		e.add("queues", vhost, q.Name, showQueueDefinition(&q))
	}
	for b := range s.Bindings(vhost) {
		b.VHost = shownAs
		if exchanges[b.Source] && (b.ToExchange && exchanges[b.Destination] || !b.ToExchange && queues[b.Destination]) {
			e.add("bindings", vhost, b.Source, showBindingDefinition(b))
		}
	}
}
