package mgmt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backup"
)

// requestSeeds are bodies that pass, by the end of their route.
var requestSeeds = map[string]string{
	"login":        `{"username":"admin","password":"secret"}`,
	"cluster-name": `{"name":"c"}`,
	"join":         `{"seed":"n=host:1"}`,
	"{name}": `{"description":"d","tags":"a,b","default_queue_type":"quorum","value":{"max-queues":1},"shards":2,"hash_header":"h",` +
		`"pattern":"^q","apply-to":"queues","priority":"1","definition":{"max-length":1,"message-ttl":0}}`,
	"{exchange}":    `{"type":"x-delayed-message","durable":"true","arguments":{"x-delayed-type":"topic","alternate-exchange":"x"}}`,
	"{queue}":       `{"routing_key":"a.#","auto_delete":false,"arguments":{"x-max-priority":3,"x-dead-letter-exchange":"x","n":[1.5,{"a":null}]}}`,
	"{destination}": `{"routing_key":"1","arguments":{"x-match":"any"}}`,
	"{user}":        `{"password":"p","tags":["management"],"limits":{"max-channels":1},"exchange":"x","configure":"^a","write":"(?!b)","read":""}`,
	"{limit}":       `{"value":5}`,
	"publish": `{"routing_key":"q","payload":"/wA=","payload_encoding":"base64",` +
		`"properties":{"delivery_mode":2,"expiration":"5","user_id":"admin","reply_to":"r","headers":{"CC":["q"],"x-delay":1}}}`,
	"get":         `{"count":2,"ackmode":"reject_requeue_false","encoding":"auto","truncate":1}`,
	"moves":       `{"action":"move","destination":"other","filter":{"header":"a=b","body":"b"},"limit":1,"rate":1,"dry_run":false}`,
	"resize":      `{"shards":3,"weight":1}`,
	"add":         `{"node":"node"}`,
	"grow":        `{"vhost_pattern":".*","queue_pattern":"^q","strategy":"even"}`,
	"bulk-delete": `{"users":["u"]}`,
	"definitions": `{"queues":[{"name":"new","vhost":"/"}]}`,
}

// seedNames are the objects that a fuzzed broker starts with, by the segment that names them.
var seedNames = map[string]string{
	"{vhost}": "/", "{queue}": "q", "{exchange}": "x", "{source}": "x", "{destination}": "amq.fanout",
	"{user}": "u", "{limit}": "max-connections", "{component}": broker.VHostLimitsComponent, "{node}": "node",
}

// FuzzRequests sends any names and body to a route that takes a body. The broker
// must not take the blame, and must still be able to list and export what it has.
// Nothing is dialled: the rig has no kind of link, and refuses to join a cluster.
func FuzzRequests(f *testing.F) {
	routes := slices.DeleteFunc(slices.Clone(newRig(f).routes), func(r route) bool { return r.method != http.MethodPut && r.method != http.MethodPost })
	// A number must mean the same route in every process.
	slices.SortFunc(routes, func(a, b route) int { return slices.Compare(a.segments, b.segments) })
	for i, to := range routes {
		var names []string
		for _, segment := range to.segments {
			if strings.HasPrefix(segment, "{") {
				names = append(names, cmp.Or(seedNames[segment], definitions.VHostLimitsName))
			}
		}
		f.Add(uint8(i), strings.Join(names, " "), cmp.Or(requestSeeds[to.segments[len(to.segments)-1]], "{}"))
	}
	f.Fuzz(func(t *testing.T, choice uint8, names, body string) {
		r := newFuzzRig(t)
		line := requestLine(routes[int(choice)%len(routes)], names)
		if w := r.send(request("admin", line, body)); w.Code >= http.StatusInternalServerError {
			t.Fatalf("%s: %d %s", line, w.Code, w.Body)
		} else if w.Code >= http.StatusBadRequest {
			return
		}
		r.wantImportableExport()
		for _, list := range []string{"queues", "exchanges", "bindings"} {
			if answer := r.want(http.StatusOK, "GET /api/"+list, ""); !json.Valid([]byte(answer)) {
				t.Fatalf("after %s, the %s are %q", line, list, answer)
			}
		}
	})
}

// requestLine fills a route's variable segments with the words of names.
func requestLine(to route, names string) string {
	segments := slices.Clone(to.segments)
	for i, segment := range segments {
		if strings.HasPrefix(segment, "{") {
			segment, names, _ = strings.Cut(names, " ")
			segments[i] = url.PathEscape(segment)
		}
	}
	return to.method + " /" + strings.Join(segments, "/") + "/" // or an empty last name would be lost
}

func newFuzzRig(t *testing.T) *rig {
	r := newRig(t)
	r.config.Join = func(context.Context, string) error { return errors.New("there is no cluster") }
	r.config.Backup = func(to *backup.Sender) error { return to.Begin(backup.Source{}) }
	r.broker.SetShards(idleShards{})
	r.define(user("u"), durableQueue("/", "q"), durableQueue("/", "other"), meta.Exchange{VHost: "/", Name: "x", Type: "topic", Durable: true},
		meta.Binding{VHost: "/", Source: "x", Destination: "q", Key: "#"})
	r.publishTo("q", 1)
	return r
}

// idleShards accepts the changes that have a body, and does nothing.
type idleShards struct{ broker.Shards }

func (idleShards) Create(*broker.Session, string, broker.ShardSpec) (bool, error) { return true, nil }
func (idleShards) Resize(*broker.Session, string, int, int) error                 { return nil }
