package mgmt

import (
	"net/http"
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
)

func TestPolicyPreviewCountsWhatWouldChange(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "a"), durableQueue("/", "b"), meta.Exchange{VHost: "/", Name: "x", Type: "topic"},
		meta.Policy{VHost: "/", Name: "roomy", Pattern: "^a", ApplyTo: "queues", Priority: 2, Definition: []byte(`{"max-length":100}`)},
		meta.Policy{VHost: "/", Name: "hidden", Pattern: "^a", ApplyTo: "queues", Priority: 1, Definition: []byte(`{"max-length":1}`)},
		meta.Policy{VHost: "/", Name: "linked", Pattern: "^x$", Definition: []byte(`{"federation-upstream":"u"}`)})
	r.publishTo("a", 3)
	r.publishTo("b", 2)
	const a, b = `{"queues":1,"messages":3,"examples":["a"]}`, `{"queues":1,"messages":2,"examples":["b"]}`

	// A policy of higher priority shields a.
	r.wantJSON("POST /api/policies/%2F/new/preview", `{"pattern":"","apply-to":"queues","definition":{"message-ttl":1}}`,
		`{"changed":`+b+`,"tightened":{"message-ttl":`+b+`},"exchanges":0,"unfederated":0}`)
	r.wantJSON("POST /api/policies/%2F/roomy/preview", `{"pattern":"^a","priority":2,"definition":{"max-length":200},"apply-to":"queues"}`,
		`{"changed":`+a+`,"tightened":{},"exchanges":0,"unfederated":0}`)
	// A deletion uncovers the next policy.
	r.wantJSON("GET /api/policies/%2F/roomy/deletion-preview", "", `{"changed":`+a+`,"tightened":{"max-length":`+a+`},"exchanges":0,"unfederated":0}`)
	r.wantJSON("GET /api/policies/%2F/linked/deletion-preview", "", `{"changed":{"queues":0,"messages":0},"tightened":{},"exchanges":1,"unfederated":1}`)
	r.want(http.StatusNotFound, "GET /api/policies/%2F/new/deletion-preview", "")
	r.wantJSON("GET /api/queues?columns=messages,policy", "", `[{"messages":3,"policy":"roomy"},{"messages":2,"policy":""}]`)
}

func TestImportPreviewNamesWhatWouldBeReplaced(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.want(http.StatusCreated, "PUT /api/policies/%2F/p", `{"pattern":"^z","definition":{"message-ttl": 5, "max-length": 1}}`)
	before := r.want(http.StatusOK, "GET /api/definitions", "")
	const noEffect = `"policies":{"changed":{"queues":0,"messages":0},"tightened":{},"exchanges":0,"unfederated":0}`

	r.wantJSON("POST /api/import-preview", before, `{"new":0,"kept":5,"replaced":[],"ends_login":false,"administrators":1,`+noEffect+`}`)
	r.wantJSON("POST /api/import-preview", `{"users":[{"name":"admin","tags":""},{"name":"new"}]}`,
		`{"new":1,"kept":0,"replaced":[{"kind":"user","vhost":"","name":"admin"}],"ends_login":true,"administrators":0,`+noEffect+`}`)
	r.wantJSON("POST /api/import-preview/%2F", `{"policies":[{"name":"p","pattern":"^y","definition":{"max-length":1}}]}`,
		`{"new":0,"kept":0,"replaced":[{"kind":"policy","vhost":"/","name":"p"}],"ends_login":false,"administrators":1,`+noEffect+`}`)
	r.wantJSON("GET /api/definitions", "", before)
}
