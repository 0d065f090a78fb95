package mgmt

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"mime/multipart"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (r *rig) fixture(name string) string {
	content, err := os.ReadFile("testdata/" + name)
	r.ok(err)
	return string(content)
}

func (r *rig) load(content string) string {
	r.Helper()
	return r.want(200, "POST /api/definitions", content)
}

func (r *rig) export() string { return r.want(200, "GET /api/definitions", "") }

func TestImportAppliesWhatItCanAndNamesTheRest(t *testing.T) {
	r := newRig(t)
	var log bytes.Buffer
	r.log = slog.New(slog.NewTextHandler(&log, nil))
	answer := r.load(r.fixture("ctl-4.json"))
	var report definitions.Report
	r.ok(json.Unmarshal([]byte(answer), &report))
	var skipped []string
	for _, item := range report.Skipped {
		skipped = append(skipped, item.Kind+" "+item.Name)
		if item.VHost != "shop" || item.Reason == "" || !strings.Contains(log.String(), item.Name) {
			t.Errorf("%+v, and the log:\n%s", item, &log)
		}
	}
	want := []string{"parameter bridge/amqp://depot", "exchange delays", "queue journal", "binding sales -> journal ()"}
	if report.Imported != 13 || !slices.Equal(skipped, want) || strings.Contains(answer+log.String(), "hunter2") {
		t.Errorf("%s\n%s", answer, &log)
	}
	r.wantJSON("GET /api/queues/shop?columns=name,effective_policy_definition", "", `[{"name":"picking","effective_policy_definition":{"max-length":3,"message-ttl":1000}}]`)
	r.wantJSON("GET /api/vhost-limits", "", `[{"vhost":"shop","value":{"max-queues":50}}]`)
	r.wantJSON("GET /api/user-limits", "", `[{"user":"clerk","value":{"max-channels":9}}]`)
	r.wantJSON("GET /api/global-parameters/cluster_tags", "", `{"name":"cluster_tags","value":{"zone":"a"}}`)
	r.wantJSON("GET /api/vhosts?name=shop&columns=metadata", "", `[{"metadata":{"description":"The shop","tags":["eu"],"default_queue_type":"quorum"}}]`)

	r.wantJSON("POST /api/definitions", r.fixture("http-3.json"), `{"imported":5,"skipped":[]}`)
	for _, name := range []string{"clerk", "veteran"} {
		if w := r.send(request(name, "GET /api/whoami", "")); w.Code != 200 {
			t.Errorf("%s cannot log in: %s", name, w.Body)
		}
	}
	if answer := r.load(`{"queues":[{"vhost":"shop","name":"picking"}],"exchange":[{}]}`); !strings.Contains(answer, "inequivalent arg 'x-max-length'") || !strings.Contains(answer, "no such section") {
		t.Error(answer)
	}
}

func TestExportIsStableAndLeavesOutWhatIsTransient(t *testing.T) {
	r := newRig(t)
	r.load(r.fixture("http-3.json"))
	r.load(r.fixture("ctl-4.json"))
	r.define(meta.Queue{VHost: "shop", Name: "fleeting", Type: broker.ClassicType}, meta.Binding{VHost: "shop", Source: "sales", Destination: "fleeting"},
		meta.Queue{VHost: "shop", Name: "fleeting.owned", Type: broker.ClassicType, Durable: true, Owner: 1},
		meta.Exchange{VHost: "shop", Name: "fleeting", Type: "fanout"}, meta.Binding{VHost: "shop", Source: "fleeting", Destination: "picking"})
	first := r.export()
	if strings.Contains(first, "fleeting") || strings.Contains(first, "ha-mode") || !strings.Contains(first, `{"max-length":7}`) || strings.Count(first, `"destination":`) != 3 {
		t.Error(first)
	}
	fresh := newRig(t)
	if answer := fresh.load(first); !strings.HasSuffix(answer, `"skipped":[]}`) || fresh.export() != first {
		t.Errorf("%s\n%s\n%s", answer, first, fresh.export())
	}

	one := r.want(200, "GET /api/definitions/shop", "")
	r.want(400, "POST /api/definitions", one)
	r.want(404, "POST /api/definitions/copy", one)
	r.want(201, "PUT /api/vhosts/copy", "")
	r.want(200, "POST /api/definitions/copy", one)
	r.wantJSON("GET /api/definitions/copy", "", strings.Replace(one, `"shop"`, `"copy"`, 1))
	r.want(200, "POST /api/definitions/copy", `{"users":[{"name":"stray"}]}`)
	r.want(404, "GET /api/users/stray", "")
}

func TestImportTakesFilesAsEditorsSaveThem(t *testing.T) {
	plain := newRig(t)
	file, admin := plain.fixture("ctl-4.json"), user("admin", "administrator")
	plain.define(admin)
	plain.load(file)
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+file)))
	var upload strings.Builder
	form := multipart.NewWriter(&upload)
	plain.ok(form.WriteField("redirect", "x"))
	plain.ok(form.WriteField("file", file))
	plain.ok(form.Close())
	for name, content := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), "UTF-16": string(wide),
		"spacing": "\n\t" + strings.ReplaceAll(file, `": `, "\" \t:\n "), "upload": upload.String(),
	} {
		r, req := newRig(t), request("admin", "POST /api/all-configuration", content)
		r.define(admin)
		if name == "upload" {
			req.Header.Set("Content-Type", form.FormDataContentType())
		}
		if w := r.send(req); w.Code != 200 || r.export() != plain.export() {
			t.Errorf("%s: %d %s", name, w.Code, w.Body)
		}
	}
}

func TestMalformedDefinitionsChangeNothing(t *testing.T) {
	r := newRig(t)
	before := r.export()
	const good = "{\"vhosts\": [{\"name\": \"new\"}],\r\n"
	for content, want := range map[string]string{
		"":                                   "line 1, column 1: not valid JSON",
		" []":                                "line 1, column 2: definitions must be a JSON object",
		`{"error":"not_authorised"}`:         "these are not definitions",
		good + `"users": [],}`:               "line 2, column 13: not valid JSON",
		good + `"users": [`:                  "line 2, column 10: not valid JSON",
		good + "\"é\xe9\": 1}":               "line 2, column 3: this is not UTF-8",
		"\ufeff" + good + "\"é\xe9\": 1}":    "line 2, column 3: this is not UTF-8",
		good + `"users": {}}`:                "line 2, column 10: 'users' must be an array",
		good + `"users": [{"name":"a"}, 7]}`: "line 2, column 25: users[1]: it must be a JSON object",
		good + `"users": [null]}`:            "users[0]: 'name' is missing",
		good + `"users": [{"name":5}]}`:      "users[0]: 'name' cannot be a JSON number",
		good + `"queues": [{"name":"q"}]}`:   "queues[0]: 'vhost' is missing",
		good + `"queues": [{"name":"q","vhost":"/","durable":"yes"}]}`:                              "is not true or false",
		good + `"bindings": [{"vhost":"/","source":"a","destination":"b","destination_type":"q"}]}`: "must be queue or exchange",
	} {
		if got := r.want(400, "POST /api/definitions", content); !strings.Contains(got, want) || r.export() != before {
			t.Errorf("%q: got %s, want %q and no change", content, got, want)
		}
	}
}
