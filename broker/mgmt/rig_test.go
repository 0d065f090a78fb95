package mgmt

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a Server on a real core. Every user's password is "secret", and
// "admin" may do all in the vhost "/".
type rig struct {
	testing.TB
	*Server
}

func newRig(t testing.TB) *rig { return newRigWithin(t, broker.Limits{}) }

func newRigWithin(t testing.TB, limits broker.Limits) *rig {
	return newRigOn(t, fakedisk.New(1), limits)
}

func newRigOn(t testing.TB, files disk.FS, limits broker.Limits) *rig {
	r, log := &rig{TB: t}, slog.New(slog.DiscardHandler)
	store, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: files, SegmentSize: 64 << 10}})
	r.ok(err)
	classics := classic.New(store, log)
	trail := audit.Open(fakedisk.New(1), "/audit", "node", nil, log)
	b, err := broker.New(broker.Config{Audit: trail, Definitions: meta.NewMemory(), Types: map[string]queue.Type{broker.ClassicType: classics}, Limits: limits, Logger: log, Drops: store.Drops()})
	r.ok(err)
	r.Server = NewServer(b, Config{
		Version: "test", NodeName: "node", Logger: log, Node: func() NodeStatus { return NodeStatus{} },
		Store: func() StoreStatus {
			return StoreStatus{Stats: store.Store().Stats(), Segments: store.Store().Segments(), OldestSegment: store.OldestSegment}
		},
	})
	t.Cleanup(func() {
		r.Close()
		b.Close()
		trail.Close()
		classics.Close()
		r.ok(store.Close())
	})
	r.define(meta.VHost{Name: "/"}, user("admin", "administrator"), allowed("admin", "/"))
	return r
}

func user(name string, tags ...string) meta.User {
	return meta.User{Name: name, PasswordHash: password.Hash("secret"), Algorithm: password.SHA256, Tags: tags}
}

func allowed(user, vhost string) meta.Permission {
	return meta.Permission{User: user, VHost: vhost, Configure: ".*", Write: ".*", Read: ".*"}
}

func durableQueue(vhost, name string) meta.Queue {
	return meta.Queue{VHost: vhost, Name: name, Type: broker.ClassicType, Durable: true}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) define(objects ...meta.Object) {
	r.Helper()
	refusals, err := r.broker.Define(objects...)
	for _, err := range append(refusals, err) {
		r.ok(err)
	}
}

// request takes a line such as "GET /api/queues". An empty user does not log in.
func request(user, line, body string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	if user != "" {
		req.SetBasicAuth(user, "secret")
	}
	return req
}

func (r *rig) send(req *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return w
}

// want makes a request as admin, checks its status and returns its body.
func (r *rig) want(status int, line, body string) string {
	r.Helper()
	w := r.send(request("admin", line, body))
	if w.Code != status {
		r.Fatalf("%s: got %d %.300s, want %d", line, w.Code, w.Body, status)
	}
	return strings.TrimSpace(w.Body.String())
}

func (r *rig) wantJSON(line, body, want string) {
	r.Helper()
	if got := r.want(http.StatusOK, line, body); !json.Valid([]byte(got)) || canonical(got) != canonical(want) {
		r.Errorf("%s:\n got %s\nwant %s", line, got, want)
	}
}

// canonical writes JSON with sorted keys and no spaces.
func canonical(text string) string {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	sorted, _ := json.Marshal(value)
	return string(sorted)
}

func (r *rig) get(path string, into any) {
	r.Helper()
	r.ok(json.Unmarshal([]byte(r.want(http.StatusOK, "GET "+path, "")), into))
}

func (r *rig) publishTo(queue string, count int) {
	r.Helper()
	for range count {
		r.wantJSON("POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"`+queue+`","payload":"body"}`, `{"routed":true}`)
	}
}
