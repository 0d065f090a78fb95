package mgmt

import (
	"math"
	"net/http"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func TestDefinitionsAreListedByName(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"z", "b"} {
		r.define(user(name), allowed(name, "/"), meta.Exchange{VHost: "/", Name: "own." + name, Type: "fanout"})
		r.want(http.StatusCreated, "PUT /api/policies/%2F/"+name, `{"pattern":"x","definition":{"max-length":1}}`)
		r.want(http.StatusCreated, "PUT /api/global-parameters/own."+name, `{"value":1}`)
		r.want(http.StatusNoContent, "PUT /api/user-limits/"+name+"/max-channels", `{"value":1}`)
	}
	for path, want := range map[string]string{
		"users?columns=name":                      `[{"name":"admin"},{"name":"b"},{"name":"z"}]`,
		"permissions?columns=user":                `[{"user":"admin"},{"user":"b"},{"user":"z"}]`,
		"user-limits?columns=user":                `[{"user":"b"},{"user":"z"}]`,
		"policies?columns=name":                   `[{"name":"b"},{"name":"z"}]`,
		"global-parameters?columns=name&name=own": `[{"name":"own.b"},{"name":"own.z"}]`,
		"exchanges?columns=name&name=own":         `[{"name":"own.b"},{"name":"own.z"}]`,
	} {
		r.wantJSON("GET /api/"+path, "", want)
	}
}

func TestAVHostMayBeNamedDetailed(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "outside"))
	r.wantJSON("GET /api/queues/detailed?columns=name", "", `[{"name":"outside"}]`)
	r.define(meta.VHost{Name: "detailed"}, durableQueue("detailed", "inside"))
	r.wantJSON("GET /api/queues/detailed?columns=name", "", `[{"name":"inside"}]`)
}

func TestListsSortByOptionalFields(t *testing.T) {
	r := newRig(t)
	r.want(http.StatusCreated, "PUT /api/policies/%2F/a", `{"pattern":"z","definition":{"max-length":1}}`)
	r.want(http.StatusCreated, "PUT /api/policies/%2F/b", `{"pattern":"y","definition":{"max-length":1}}`)
	r.wantJSON("GET /api/policies?sort=pattern&columns=pattern", "", `[{"pattern":"y"},{"pattern":"z"}]`)
}

func TestWhatHasNoNameMatchesNone(t *testing.T) {
	newRig(t).wantJSON("GET /api/permissions?name=val", "", `[]`)
}

func TestAPickedArgumentLooksAsInTheWhole(t *testing.T) {
	r, q := newRig(t), durableQueue("/", "q")
	q.Arguments = wire.Table{"bytes": []byte("text"), "nested": wire.Table{"nan": math.NaN()}}
	r.define(q)
	for _, columns := range []string{"arguments", "arguments.bytes,arguments.nested"} {
		r.wantJSON("GET /api/queues?columns="+columns, "", `[{"arguments":{"bytes":"text","nested":{"nan":"NaN"}}}]`)
	}
}
