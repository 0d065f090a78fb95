package mgmt

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// withHistory has the details of any object that has some.
type withHistory struct {
	lengthHistory
	Totals lengthHistory `json:"queue_totals"`
	Stats  struct {
		Publish rate `json:"publish_details"`
		In      rate `json:"publish_in_details"`
	} `json:"message_stats"`
	Memory   rate `json:"mem_used_details"`
	DiskFree rate `json:"disk_free_details"`
}

func (r *rig) history(path string) (h withHistory) {
	r.Helper()
	r.get(path, &h)
	return h
}

// wantSamples takes the values newest first.
func (r *rig) wantSamples(what string, details *rate, want ...int64) {
	r.Helper()
	var got []int64
	for _, s := range details.Samples {
		got = append(got, s.Value)
	}
	if !slices.Equal(got, want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestRatesAndLengthHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(durableQueue("/", "q"))
		r.publishTo("q", 5)
		time.Sleep(132 * time.Second) // the samples are now 2, 7, 12 and more seconds old
		r.publishTo("q", 200)
		r.wantJSON("GET /api/queues?columns=message_stats.publish,message_stats.publish_details", "", `[{"message_stats":{"publish":205,"publish_details":{"rate":100}}}]`)
		now := time.Now().UnixMilli()
		r.wantJSON("GET /api/queues?lengths_age=30&lengths_incr=15&columns=messages_details", "", fmt.Sprintf(
			`[{"messages_details":{"rate":100,"avg":55,"avg_rate":7.407407407407407,"samples":[{"sample":205,"timestamp":%d},`+
				`{"sample":5,"timestamp":%d},{"sample":5,"timestamp":%d},{"sample":5,"timestamp":%d}]}}]`, now, now-2000, now-12_000, now-27_000))
	})
}

func TestHistoryOfAnIncidentIsOnEveryKindOfObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(durableQueue("/", "q"), meta.VHost{Name: "other"}, user("stranger", "management"), allowed("stranger", "other"))
		time.Sleep(71 * time.Second)
		r.publishTo("q", 30)
		time.Sleep(5 * time.Second)
		r.want(204, "DELETE /api/queues/%2F/q/contents", "")
		time.Sleep(106 * time.Second)

		const ask = "?lengths_age=120&lengths_incr=60&msg_rates_age=120&msg_rates_incr=60"
		queue, vhost, overview := r.history("/api/queues/%2F/q"+ask), r.history("/api/vhosts/%2F"+ask), r.history("/api/overview"+ask)
		for what, details := range map[string]*rate{"queue": queue.ReadyDetails, "vhost": vhost.TotalDetails, "overview": overview.Totals.ReadyDetails} {
			r.wantSamples(what, details, 0, 0, 30, 0)
		}
		exchange := r.history("/api/exchanges/%2F/amq.default" + ask)
		for what, details := range map[string]rate{"queue": queue.Stats.Publish, "exchange": exchange.Stats.In} {
			r.wantSamples(what, &details, 30, 30, 0)
			if *details.AvgRate != 0.25 || *details.Avg != 20 {
				t.Errorf("%s: the averages are %v and %v a second", what, *details.Avg, *details.AvgRate)
			}
		}
		if body := r.send(request("stranger", "GET /api/overview"+ask, "")).Body.String(); !strings.Contains(body, `"sample":0`) || strings.Contains(body, `"sample":30`) {
			t.Errorf("a user of another vhost sees %s", body)
		}

		r.want(204, "DELETE /api/queues/%2F/q", "")
		r.define(durableQueue("/", "q"))
		r.wantSamples("a new queue of that name", r.history("/api/queues/%2F/q"+ask).ReadyDetails, 0, 0, 0, 0)
	})
}

func TestNodeHistoryKeepsTheMostMemoryAndTheLeastDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.sampler.Close()
		began := time.Now()
		r.config.Node = func() NodeStatus {
			if time.Since(began) == 20*time.Second {
				return NodeStatus{MemoryUsed: 900, DiskFree: 1}
			}
			return NodeStatus{MemoryUsed: 100, DiskFree: 50}
		}
		r.sampler = startSampler(r.broker, r.config)
		time.Sleep(122 * time.Second)
		node := r.history("/api/nodes/node?node_stats_age=60&node_stats_incr=60")
		r.wantSamples("memory", &node.Memory, 100, 100, 900)
		r.wantSamples("disk", &node.DiskFree, 50, 50, 1)
	})
}

func TestListsWithHistoryAreBoundedAndAPageKeepsItsDetail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queues = 400
		r := newRig(t)
		var objects []meta.Object
		for i := range queues {
			objects = append(objects, durableQueue("/", fmt.Sprint("q", i)))
		}
		r.define(objects...)
		r.publishTo("q7", 1)
		time.Sleep(602 * time.Second)
		const ask = "/api/queues?lengths_age=600&lengths_incr=1&columns=name,messages_details"
		if samples := 3 * strings.Count(r.want(200, "GET "+ask, ""), `"sample"`); samples > maxSamples || samples < maxSamples/2 {
			t.Errorf("the whole list has %d samples", samples)
		}
		page := r.want(200, "GET "+ask+"&page=1&page_size=1&sort=messages_details.avg&sort_reverse=true", "")
		if samples := strings.Count(page, `"sample"`); samples != 602 || !strings.Contains(page, `"q7"`) {
			t.Errorf("a page of one has %d samples: %.100s", samples, page)
		}
	})
}

func TestHistoryParametersAreChecked(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"lengths", "msg_rates", "data_rates", "node_stats"} {
		if body := r.want(400, fmt.Sprintf("GET /api/overview?%s_age=60&%[1]s_incr=0", name), ""); !strings.Contains(body, name+"_incr") {
			t.Errorf("the refusal does not name %s: %s", name, body)
		}
		r.want(200, fmt.Sprintf("GET /api/overview?%s_age=60", name), "")
		r.want(200, fmt.Sprintf("GET /api/overview?%s_age=9223372036854775807&%[1]s_incr=9223372036854775807", name), "")
	}
}
