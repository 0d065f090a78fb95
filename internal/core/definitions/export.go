package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// File is a definitions file, ready for encoding/json.
type File map[string]any

// Export returns all that is durable in s. version is the release that writes the file.
func Export(s *meta.State, version string) Snapshot {
	e := newSnapshot(version, "cluster")
	e.header["original_cluster_name"] = globalText(s, meta.ClusterNameParameter)
	if hasLookalikeName(s) {
		e.header[chosenNameKey] = true
	}
	e.addAll(s)
	return e
}

// ExportVHost is Export for what one vhost holds. Its items name no vhost, so
// that they can be imported into any.
func ExportVHost(s *meta.State, version, vhost string) Snapshot {
	e := newSnapshot(version, "single_virtual_host")
	e.header["original_vhost_name"] = vhost
	e.oneVHost = true
	e.addContents(s, vhost, "")
	return e
}

// ExportMemory estimates the bytes that an export of everything takes, at a kilobyte for each object.
func ExportMemory(s *meta.State) (size int64) {
	for _, kind := range []meta.Kind{meta.KindExchange, meta.KindQueue, meta.KindBinding, meta.KindUser, meta.KindPermission, meta.KindPolicy, meta.KindParameter} {
		size += int64(s.Total(kind)) << 10
	}
	return size
}

// Snapshot is what an export took from the state. Encoding it is a step of its
// own, because changes wait for as long as the state is being read.
type Snapshot struct {
	header   object
	oneVHost bool
	// entries holds the items by the key of their section.
	entries map[string][]entry
}

// entry is an item, with what it is sorted by.
type entry struct {
	vhost, name string
	item        any
	encoded     json.RawMessage
}

func newSnapshot(version, format string) Snapshot {
	return Snapshot{
		header: object{
			"rabbit_version":             RabbitVersion,
			"rabbitmq_version":           RabbitVersion,
			"product_name":               ProductName,
			"product_version":            version,
			"rabbitmq_definition_format": format,
		},
		entries: map[string][]entry{},
	}
}

// File encodes and sorts the items.
func (e Snapshot) File() File {
	file := maps.Clone(e.header)
	for _, section := range sections {
		if section.inVHost || !e.oneVHost {
			file[section.key] = encodeSorted(e.entries[section.key])
		}
	}
	return file
}

// encodeSorted orders a section by its content alone, so that equal definitions
// give equal files.
func encodeSorted(entries []entry) []json.RawMessage {
	for i := range entries {
		entries[i].encoded, _ = json.Marshal(entries[i].item) // all of it was checked when it was defined
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.vhost, b.vhost), cmp.Compare(a.name, b.name), bytes.Compare(a.encoded, b.encoded))
	})
	items := make([]json.RawMessage, len(entries))
	for i := range entries {
		items[i] = entries[i].encoded
	}
	return items
}

func (e Snapshot) add(section, vhost, name string, item any) {
	e.entries[section] = append(e.entries[section], entry{vhost: vhost, name: name, item: item})
}

func (e Snapshot) addAll(s *meta.State) {
	for u := range s.Users() {
		e.add("users", "", u.Name, UserOf(u))
	}
	for p := range s.Parameters("") {
		isGeneratedName := p.Name == meta.ClusterNameParameter && hasGeneratedName(s)
		if !isGeneratedName && p.Name != ClusterIDParameter && !IsInternal(p) {
			p.Value = canonical(p.Value)
			e.add("global_parameters", "", p.Name, ParameterOf(p))
		}
	}
	for v := range s.VHosts() {
		e.add("vhosts", "", v.Name, object{"name": v.Name, "description": v.Description, "tags": Tags(v.Tags), "metadata": MetadataOf(v)})
		for p := range s.Permissions(v.Name) {
			e.add("permissions", v.Name, p.User, PermissionOf(p))
		}
		for p := range s.TopicPermissions(v.Name) {
			e.add("topic_permissions", v.Name, p.User, TopicPermissionOf(p))
		}
		e.addContents(s, v.Name, v.Name)
	}
}

// addContents adds what a vhost holds, as belonging to the vhost shownAs.
func (e Snapshot) addContents(s *meta.State, vhost, shownAs string) {
	for p := range s.Parameters(vhost) {
		p.VHost = shownAs
		p.Value = canonical(p.Value)
		if !IsInternal(p) {
			e.add("parameters", vhost, p.Name, ParameterOf(p))
		}
	}
	for p := range s.Policies(vhost) {
		p.Definition = withoutMirroring(p.Definition)
		if p.Definition == nil {
			continue
		}
		p.VHost = shownAs
		if !p.Operator {
			e.add("policies", vhost, p.Name, PolicyOf(p))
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

func (e Snapshot) addTopology(s *meta.State, vhost, shownAs string) {
	// These hold what an import will find or make, and so can bind.
	exchanges := map[string]bool{}
	queues := map[string]bool{}
	for x := range s.Exchanges(vhost) {
		exchanges[x.Name] = x.Durable
		x.VHost = shownAs
		if x.Durable && checkNotReserved(x.Name) == nil {
			e.add("exchanges", vhost, x.Name, ExchangeOf(x))
		}
	}
	for q := range s.Queues(vhost) {
		if !q.Durable || q.Owner != 0 || checkNotReserved(q.Name) != nil {
			continue
		}
		queues[q.Name] = true
		// Without its type, RabbitMQ would give a queue the vhost's default.
		arguments := object{queueTypeArgument: q.Type}
		maps.Copy(arguments, q.Arguments)
		q.VHost = shownAs
		q.Arguments = arguments
		e.add("queues", vhost, q.Name, QueueOf(&q))
	}
	for b := range s.Bindings(vhost) {
		b.VHost = shownAs
		destinations := queues
		if b.ToExchange {
			destinations = exchanges
		}
		if exchanges[b.Source] && destinations[b.Destination] {
			e.add("bindings", vhost, b.Source, BindingOf(b))
		}
	}
}
