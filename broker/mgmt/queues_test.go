package mgmt

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func TestPagingFiltersSortingAndColumns(t *testing.T) {
	r := newRig(t)
	for name, messages := range map[string]int{"apple": 2, "Banana": 10, "cherry": 0, "date": 1} {
		r.define(durableQueue("/", name))
		r.publishTo(name, messages)
	}
	for query, want := range map[string]string{
		"columns=name":                                          `[{"name":"Banana"},{"name":"apple"},{"name":"cherry"},{"name":"date"}]`,
		"columns=messages&sort=messages":                        `[{"messages":0},{"messages":1},{"messages":2},{"messages":10}]`,
		"columns=name,absent,message_stats.publish&name=bAN":    `[{"name":"Banana","message_stats":{"publish":10}}]`,
		"columns=name&name=e$&use_regex=true&sort_reverse=true": `[{"name":"date"},{"name":"apple"}]`,
		"columns=name&name=e&sort=message_stats.publish":        `[{"name":"cherry"},{"name":"date"},{"name":"apple"}]`,
		"columns=name&name=a&page=2&page_size=2&sort=messages":  `{"items":[{"name":"Banana"}],"item_count":1,"page":2,"page_count":2,"page_size":2,"filtered_count":3,"total_count":4}`,
		"name=none&page=1":                                      `{"items":[],"item_count":0,"page":1,"page_count":0,"page_size":100,"filtered_count":0,"total_count":4}`,
	} {
		r.wantJSON("GET /api/queues?"+query, "", want)
	}
	for _, query := range []string{"page=0", "page=x", "page=2", "page=1&page_size=501", "name=(&use_regex=true", "lengths_age=5", "columns=" + strings.Repeat("a,", 101)} {
		r.want(http.StatusBadRequest, "GET /api/queues?"+query, "")
	}
}

func TestOddNames(t *testing.T) {
	r := newRig(t)
	r.want(201, "PUT /api/vhosts/a%2Fb", "")
	for _, name := range []string{"/", "a/b/", ".", "..", "%2F", "a b+c?#", "tab\tline\nnul\x00esc\x1b", "<i>\"é\\", "\xff", "\xfe"} {
		path := "/api/queues/a%2Fb/" + url.PathEscape(name)
		r.want(201, "PUT "+path, "")
		var got struct{ Name string }
		if r.get(path+"/", &got); got.Name != strings.ToValidUTF8(name, "\ufffd") || r.broker.Queue("a/b", name) == nil {
			t.Errorf("%q came back as %q", name, got.Name)
		}
	}
	var all []struct{ Name string }
	r.get("/api/queues/a%2Fb", &all)
	if series := strings.Count(r.want(200, "GET /metrics/per-object", ""), "\nrabbitmq_queue_messages{"); len(all) != 10 || series != 10 {
		t.Errorf("%d queues are listed and %d have metrics", len(all), series)
	}
	r.want(204, "DELETE /api/queues/a%2Fb/%FF", "")
	r.want(404, "GET /api/queues/a%2Fb/%FF", "")
	r.want(200, "GET /api/queues/a%2Fb/%FE", "")
	r.want(400, "PUT /api/queues/a%2Fb/"+strings.Repeat("n", 256), "")
}

func TestPublishAndGet(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	const publish, get = "POST /api/exchanges/%2F/amq.default/publish", "POST /api/queues/%2F/q/get"
	const properties = `{"delivery_mode":2,"priority":0,"content_type":"a/b","timestamp":7,"headers":{"n":9007199254740993,"t":{"l":[true,1.5]}}}`
	r.wantJSON(publish, `{"routing_key":"q","payload":"/wA=","payload_encoding":"base64","properties":`+properties+`}`, `{"routed":true}`)
	r.wantJSON(publish, `{"routing_key":"absent","payload":""}`, `{"routed":false}`)
	r.publishTo("q", 1)
	first := `{"exchange":"","routing_key":"q","redelivered":%v,"message_count":1,"payload":"/wA=","payload_encoding":"base64","payload_bytes":2,"properties":` + properties + `}`
	r.wantJSON(get, `{"ackmode":"ack_requeue_true"}`, "["+fmt.Sprintf(first, false)+"]")
	r.wantJSON(get, `{"ackmode":"ack_requeue_false","count":5,"truncate":2}`, "["+fmt.Sprintf(first, true)+
		`,{"exchange":"","routing_key":"q","redelivered":false,"message_count":0,"payload":"bo","payload_encoding":"string","payload_bytes":4,"properties":{}}]`)
	r.wantJSON("GET /api/queues?columns=messages", "", `[{"messages":0}]`)

	for _, body := range []string{`{}`, `[]`, `{"payload":"!","payload_encoding":"base64"}`, `{"payload":"","properties":{"priority":256}}`, `{"payload":"","properties":{"expiration":"soon"}}`} {
		r.want(400, publish, body)
	}
	r.want(400, get, `{}`)
	r.want(404, "POST /api/queues/%2F/absent/get", `{"ackmode":"ack_requeue_true"}`)
	r.want(404, "POST /api/exchanges/%2F/absent/publish", `{"payload":""}`)
}

func TestAlivenessLeavesNothingAndFailsInAnAlarm(t *testing.T) {
	r := newRig(t)
	r.wantJSON("GET /api/aliveness-test/%2F", "", `{"status":"ok"}`)
	r.wantJSON("GET /api/queues", "", `[]`)
	r.want(404, "GET /api/aliveness-test/absent", "")
	r.broker.SetAlarm(broker.Disk, true)
	r.want(503, "GET /api/aliveness-test/%2F", "")
	r.want(503, "GET /api/health/checks/alarms", "")
	r.want(503, "POST /api/exchanges/%2F/amq.direct/publish", `{"payload":""}`)
}

func TestClusterIDCannotBeChanged(t *testing.T) {
	r := newRig(t)
	r.define(meta.Parameter{Name: ClusterIDParameter, Value: json.RawMessage(`"own"`)})
	const path = " /api/global-parameters/" + ClusterIDParameter
	r.want(400, "DELETE"+path, "")
	r.want(400, "PUT"+path, `{"value":"other"}`)
	r.want(200, "POST /api/definitions", `{"global_parameters":[{"name":"internal_cluster_id","value":"other"}]}`)
	r.wantJSON("GET"+path, "", `{"name":"internal_cluster_id","value":"own"}`)
}

func BenchmarkListQueues(b *testing.B) {
	r := newRig(b)
	var queues []meta.Object
	for i := range 10_000 {
		q := durableQueue("/", fmt.Sprint("queue.", i))
		q.Arguments = wire.Table{"x-queue-type": broker.ClassicType}
		queues = append(queues, q)
	}
	r.define(queues...)
	b.ReportAllocs()
	for b.Loop() {
		r.ServeHTTP(&httptest.ResponseRecorder{}, request("admin", "GET /api/queues", ""))
	}
}

func TestDepthsCanBeSortedAndPicked(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "a"), durableQueue("/", "b"))
	r.publishTo("a", 1)
	r.wantJSON("GET /api/queues?sort=messages_ready&columns=name,messages_ready,messages_unacknowledged", "",
		`[{"name":"b","messages_ready":0,"messages_unacknowledged":0},{"name":"a","messages_ready":1,"messages_unacknowledged":0}]`)
}
