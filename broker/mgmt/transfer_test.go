package mgmt

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/msgline"
)

// numberedLines returns the lines of the messages from..to, as an export writes them.
func numberedLines(from, to int, facts msgline.Facts) string {
	var text []byte
	for n := from; n < to; n++ {
		line := msgline.Line{Exchange: []byte("gone"), RoutingKey: fmt.Append(nil, "k", n%2), Properties: []byte{0, 0}, Body: fmt.Appendf(nil, "%0100d", n), Facts: facts}
		text = msgline.Append(text, &line)
	}
	return string(text)
}

func plainLines(from, to int) string { return numberedLines(from, to, msgline.Facts{}) }

func (r *rig) imports(user string, status int, path, lines string) (receipt msgline.Receipt) {
	r.Helper()
	w := r.send(request(user, "POST /api/messages"+path, lines))
	if w.Code != status {
		r.Fatalf("%s: got %d %.300s, want %d", path, w.Code, w.Body, status)
	}
	r.ok(json.Unmarshal(w.Body.Bytes(), &receipt))
	return receipt
}

func (r *rig) wantExport(path, want string) {
	r.Helper()
	if got := r.want(http.StatusOK, "GET /api/queues/"+path, ""); got != strings.TrimSpace(want) {
		r.Errorf("%s has %d lines, want %d:\n%.500s", path, strings.Count(got, "}\n")+1, strings.Count(want, "\n"), got)
	}
}

func TestExportTakesFiltersAndALimit(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.imports("admin", http.StatusOK, "/%2F/q", plainLines(0, 1200))
	r.wantExport("%2F/q/export?limit=1001", plainLines(0, 1001))
	r.wantExport("%2F/q/export?routing_key=k1&limit=2", plainLines(1, 2)+plainLines(3, 4))
	r.wantExport("%2F/q/export?body=1199", plainLines(1199, 1200))
	r.wantExport("%2F/q/export", plainLines(0, 1200))
	line, err := msgline.Decode([]byte(r.want(http.StatusOK, "GET /api/queues/%2F/q/export?limit=1&details=true", "")))
	if err != nil || line.VHost != "/" || line.Queue != "q" || line.User != "admin" || line.Arrived.IsZero() {
		t.Errorf("details: %+v, %v", line, err)
	}
	for _, query := range []string{"limit=0", "truncate=5", "cursor=1-1", "details=1", "colour=red"} {
		r.want(http.StatusBadRequest, "GET /api/queues/%2F/q/export?"+query, "")
	}
	r.want(http.StatusNotFound, "GET /api/queues/%2F/none/export", "")
}

// interrupted calls a function once the first page of an answer has been written.
type interrupted struct {
	*httptest.ResponseRecorder
	between func()
}

func (w *interrupted) Write(p []byte) (int, error) {
	if between := w.between; between != nil {
		w.between = nil
		between()
	}
	return w.ResponseRecorder.Write(p)
}

func TestExportNeitherSkipsNorRepeatsWhileTheQueueChanges(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.imports("admin", http.StatusOK, "/%2F/q", plainLines(0, 1500))
	w := &interrupted{ResponseRecorder: httptest.NewRecorder(), between: func() {
		r.want(http.StatusOK, "POST /api/queues/%2F/q/get", `{"count":1100,"ackmode":"ack_requeue_false","encoding":"auto"}`)
		r.want(http.StatusOK, "POST /api/queues/%2F/q/get", `{"count":100,"ackmode":"ack_requeue_true","encoding":"auto"}`)
		r.publishTo("q", 3)
	}}
	r.ServeHTTP(w, request("admin", "GET /api/queues/%2F/q/export", ""))
	if w.Body.String() != plainLines(0, 1000)+plainLines(1100, 1500) {
		t.Errorf("got %d lines, want the first page and the 400 that stayed", strings.Count(w.Body.String(), "\n"))
	}
}

func TestAnExportOfLargeMessagesCanBePipedIntoAnImport(t *testing.T) {
	r := newRig(t)
	memory := budget.NewMemory(64 << 20)
	r.config.Memory = memory
	r.define(durableQueue("/", "from"), durableQueue("/", "to"))
	line := string(msgline.Append(nil, &msgline.Line{Properties: []byte{0, 0}, Body: make([]byte, 2*freeMemory)}))
	r.imports("admin", http.StatusOK, "/%2F/from", line)
	w := &interrupted{ResponseRecorder: httptest.NewRecorder(), between: func() { r.imports("admin", http.StatusOK, "/%2F/to", line) }}
	r.ServeHTTP(w, request("admin", "GET /api/queues/%2F/from/export", ""))
	r.wantExport("%2F/to/export", w.Body.String())
	if held := memory.Answers.Used() + memory.Requests.Used(); held != 0 {
		t.Errorf("%d bytes are still charged", held)
	}
}

func TestExportThatFailsEndsWithItsCauseAndIsAborted(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.imports("admin", http.StatusOK, "/%2F/q", plainLines(0, 1001))
	w := &interrupted{ResponseRecorder: httptest.NewRecorder(), between: func() { r.define(meta.Permission{User: "admin", VHost: "/", Write: ".*"}) }}
	defer func() {
		aborted := recover()
		cause := msgline.DamageOf([]byte(strings.TrimPrefix(w.Body.String(), plainLines(0, 1000))))
		if fmt.Sprint(aborted) != http.ErrAbortHandler.Error() || !strings.HasPrefix(cause, msgline.CutOff+"read access") {
			t.Errorf("ended with %v and %q", aborted, cause)
		}
	}()
	r.ServeHTTP(w, request("admin", "GET /api/queues/%2F/q/export", ""))
}

func TestImportGoesToTheQueuesThatItsLinesName(t *testing.T) {
	r := newRig(t)
	r.define(meta.VHost{Name: "v"}, allowed("admin", "v"), durableQueue("/", "a"), durableQueue("v", "a"))
	lines := numberedLines(0, 2, msgline.Facts{Queue: "a"}) + numberedLines(2, 4, msgline.Facts{VHost: "v", Queue: "a"}) + "\r\n" +
		numberedLines(4, 5, msgline.Facts{VHost: "/", Queue: "a"})
	if got := r.imports("admin", http.StatusOK, "", "\ufeff"+lines); got.Counts != (msgline.Counts{Lines: 6, Imported: 5}) {
		t.Errorf("got %+v", got)
	}
	r.imports("admin", http.StatusOK, "/v", numberedLines(5, 6, msgline.Facts{VHost: "/", Queue: "a"}))
	r.wantExport("%2F/a/export", plainLines(0, 2)+plainLines(4, 5))
	r.wantExport("v/a/export", plainLines(2, 4)+plainLines(5, 6))
	if got := r.imports("admin", http.StatusBadRequest, "?skip_bad=true", plainLines(0, 2)); !strings.Contains(got.Reason, "name no queue") {
		t.Errorf("got %+v", got)
	}
	var counts []string
	for _, e := range r.broker.Audit().Search(audit.Query{Type: "messages", VHost: "v", Limit: 10}) {
		if e.Messages != nil && e.User == "admin" && e.Name == "a" {
			counts = append(counts, fmt.Sprint(e.Type, " ", *e.Messages))
		}
	}
	if got := strings.Join(counts, ", "); got != "messages.exported 3, messages.imported 1, messages.imported 2" {
		t.Errorf("the audit has %s", got)
	}
}

func TestImportObeysTheRulesOfAPublish(t *testing.T) {
	r := newRigWithin(t, broker.Limits{MaxMessageSize: 100})
	r.define(durableQueue("/", "q"), meta.VHost{Name: "v"}, durableQueue("v", "q"), user("ann", "management"),
		meta.Permission{User: "ann", VHost: "/", Write: "^(amq.default|amq.topic|gone)$"},
		meta.TopicPermission{User: "ann", VHost: "/", Exchange: "amq.topic", Write: "^mine"})
	good := numberedLines(0, 1, msgline.Facts{Queue: "q"})
	for _, c := range [][3]string{
		{`"properties":{}`, `"properties":{"user_id":"bob"}`, "user_id property set to 'bob'"},
		{`"properties":{}`, `"properties":{"expiration":"soon"}`, "invalid expiration"},
		{`"properties":{}`, `"properties":{"undecodable_base64":"gAA="}`, "do not match their flags"},
		{`"body_size":100,"body":"`, `"body":"x`, "larger than configured max size 100"},
		{`"gone"`, `"payments"`, "write access to exchange 'payments'"},
		{`"gone"`, `"amq.topic"`, "write access to topic 'k0'"},
		{`"queue":"q"`, `"queue":"none"`, "no queue 'none'"},
		{`"queue":"q"`, `"queue":"q","vhost":"v"`, "access to vhost 'v' refused"},
		{`"queue":"q",`, ``, "names no queue"},
	} {
		got := r.imports("ann", http.StatusBadRequest, "", good+strings.Replace(good, c[0], c[1], 1))
		if len(got.Bad) != 1 || got.Bad[0].Line != 2 || !strings.Contains(got.Bad[0].Reason, c[2]) || got.Lines != 0 {
			t.Errorf("%s: got %+v", c[1], got)
		}
	}
	r.broker.SetAlarm(broker.Disk, true)
	if got := r.imports("ann", http.StatusServiceUnavailable, "", good); got.Error != "blocked" || got.Lines+got.Doubtful != 0 {
		t.Errorf("during an alarm: %+v", got)
	}
	r.broker.SetAlarm(broker.Disk, false)
	r.imports("ann", http.StatusOK, "?dry_run=true", good)
	r.imports("ann", http.StatusBadRequest, "?dryrun=true", good)
	r.define(meta.Permission{User: "ann", VHost: "/", Write: "^gone$"})
	r.imports("ann", http.StatusUnauthorized, "/%2F/q", good)
	r.wantExport("%2F/q/export", "")
}

func TestImportFillsALimitedQueueAndStopsAtTheLineItRefuses(t *testing.T) {
	r := newRig(t)
	limited := durableQueue("/", "limited")
	limited.Arguments = wire.Table{"x-max-length": int64(37), "x-overflow": "reject-publish"}
	r.define(limited, durableQueue("/", "free"))
	free := msgline.Facts{Queue: "free"}
	got := r.imports("admin", http.StatusConflict, "", numberedLines(0, 5, free)+numberedLines(0, 100, msgline.Facts{Queue: "limited"})+numberedLines(5, 9, free))
	if got.Lines != 42 || got.Imported != 42 || got.Doubtful != 0 || !strings.Contains(got.Reason, "'limited'") {
		t.Errorf("got %+v", got)
	}
	r.wantExport("%2F/limited/export", plainLines(0, 37))
	r.wantExport("%2F/free/export", plainLines(0, 5))
}

func BenchmarkImportCheck(b *testing.B) {
	r := newRig(b)
	r.define(durableQueue("/", "q"))
	lines := plainLines(0, msgline.BatchLines)
	b.SetBytes(int64(len(lines)))
	b.ReportAllocs()
	for b.Loop() {
		r.imports("admin", http.StatusOK, "/%2F/q?dry_run=true", lines)
	}
}
