package mgmt

import (
	"crypto/x509"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// scrapes checks that a path has a line for each pattern, and none for those that start with "no ".
func (r *rig) scrapes(path string, patterns ...string) {
	r.Helper()
	text := r.want(http.StatusOK, "GET "+path, "")
	for _, pattern := range patterns {
		line, unwanted := strings.CutPrefix(pattern, "no ")
		if regexp.MustCompile("(?m)^"+line+"$").MatchString(text) == unwanted {
			r.Errorf("%s: want %s in:\n%s", path, pattern, text)
		}
	}
}

func TestDetailedMetricsHaveTheFamiliesAndVHostsAskedFor(t *testing.T) {
	r := newRig(t)
	r.define(meta.VHost{Name: "v"}, durableQueue("/", "a"), durableQueue("v", "b"))
	r.publishTo("a", 2)
	const path = "/metrics/detailed"
	r.scrapes(path, `rabbitmq_identity_info{.*rabbitmq_endpoint="detailed".*} 1`, "no rabbitmq_detailed_.*", "no rabbitmq_queue.*")
	r.scrapes(path+"?family=queue_coarse_metrics&family=no_such_family",
		`rabbitmq_detailed_queue_messages{queue="a",vhost="/"} 2`, `rabbitmq_detailed_queue_messages{queue="b",vhost="v"} 0`,
		`siltmq_detailed_queue_up{queue="a",vhost="/"} 1`, "no rabbitmq_detailed_queue_consumers.*",
		`rabbitmq_detailed_queue_info{membership="leader",queue="a",queue_type="rabbit_classic_queue",vhost="/"} 1`)
	r.scrapes(path+"?family=queue_metrics&family=queue_consumer_count&vhost=%2F&vhost=missing",
		`rabbitmq_detailed_queue_consumers{queue="a",vhost="/"} 0`, `rabbitmq_detailed_queue_messages_bytes{queue="a",vhost="/"} 8`, `no .*vhost="v".*`)
	r.want(http.StatusCreated, "POST /api/bindings/%2F/e/amq.topic/q/a", `{"routing_key":"#"}`)
	r.scrapes(path+"?family=exchange_metrics&family=exchange_bindings&family=exchange_names&vhost=%2F",
		`rabbitmq_detailed_exchange_messages_published_total{exchange="",vhost="/"} 2`,
		`rabbitmq_cluster_exchange_bindings{exchange="amq.topic",type="topic",vhost="/"} 1`,
		`rabbitmq_cluster_exchange_name{exchange="amq.fanout",type="fanout",vhost="/"} 1`, `no .*vhost="v".*`)
	r.scrapes(path+"?family=connection_churn_metrics&family=node_metrics",
		"rabbitmq_detailed_queues_created_total 2", `rabbitmq_detailed_process_max_fds [1-9].*`, "no rabbitmq_detailed_process_open_fds.*")
}

func TestAgeOfTheOldestMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		retry := durableQueue("/", "retry")
		retry.Arguments = map[string]any{"x-message-ttl": int64(3_600_000), "x-dead-letter-exchange": ""}
		r.define(durableQueue("/", "q"), durableQueue("/", "empty"), retry)
		r.publishTo("retry", 1)
		time.Sleep(time.Minute)
		r.publishTo("q", 1)
		time.Sleep(20 * time.Second)
		r.wantJSON("POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"second","properties":{"timestamp":17}}`, `{"routed":true}`)
		time.Sleep(10 * time.Second)

		const list = "GET /api/queues?name=q&columns=oldest_message_age,head_message_timestamp,message_bytes"
		r.wantJSON(list, "", `[{"oldest_message_age":30,"head_message_timestamp":null,"message_bytes":10}]`)
		r.scrapes("/metrics", "siltmq_queue_oldest_message_age_seconds 90", "siltmq_queue_unconsumed_seconds 30")
		r.scrapes("/metrics/per-object", `siltmq_queue_oldest_message_age_seconds{queue="empty",vhost="/"} 0`,
			`siltmq_queue_unconsumed_seconds{queue="q",vhost="/"} 30`, `no siltmq_queue_unconsumed_seconds{queue="(retry|empty)".*`)

		r.want(http.StatusOK, "POST /api/queues/%2F/q/get", `{"count":1,"ackmode":"ack_requeue_false","encoding":"auto"}`)
		r.wantJSON(list, "", `[{"oldest_message_age":10,"head_message_timestamp":17,"message_bytes":6}]`)
		r.want(http.StatusNoContent, "DELETE /api/queues/%2F/q/contents", "")
		r.wantJSON("GET /api/queues?name=q&columns=head_message_timestamp,message_bytes", "", `[{"head_message_timestamp":null,"message_bytes":0}]`)
		if answer := r.want(http.StatusOK, "GET /api/queues/%2F/q", ""); strings.Contains(answer, "oldest_message_age") {
			t.Errorf("an empty queue has an oldest message: %s", answer)
		}
	})
}

// hangingDisk opens no file from when it hangs until it is thawed.
type hangingDisk struct {
	disk.FS
	hangs  atomic.Bool
	thawed chan struct{}
}

func (d *hangingDisk) Open(path string) (disk.File, error) {
	if d.hangs.Load() {
		<-d.thawed
	}
	return d.FS.Open(path)
}

func TestAnswersDoNotWaitForTheAgeOnADiskThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := &hangingDisk{FS: fakedisk.New(1), thawed: make(chan struct{})}
		r := newRigOn(t, files, broker.Limits{})
		r.define(durableQueue("/", "q"))
		r.publishTo("q", 1)
		files.hangs.Store(true)
		start := time.Now()
		for range 10 {
			r.scrapes("/metrics/per-object", `rabbitmq_queue_messages{queue="q",vhost="/"} 1`, "no siltmq_queue_oldest.*")
			r.wantJSON("GET /api/queues?columns=messages", "", `[{"messages":1}]`)
		}
		if waited := time.Since(start); waited > time.Second {
			t.Errorf("twenty answers took %v", waited)
		}
		close(files.thawed)
		synctest.Wait()
		r.scrapes("/metrics/per-object", `siltmq_queue_oldest_message_age_seconds{queue="q",vhost="/"} [\d.]+`)
	})
}

func TestAQueueIsIdleFromItsLastMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(durableQueue("/", "q"))
		time.Sleep(time.Minute)
		r.publishTo("q", 1)
		if answer := r.want(http.StatusOK, "GET /api/queues/%2F/q", ""); strings.Contains(answer, "idle_since") {
			t.Errorf("a queue that is in use is idle: %s", answer)
		}
		time.Sleep(time.Minute)
		r.wantJSON("GET /api/queues?columns=idle_since", "", `[{"idle_since":"2000-01-01T00:01:00.000+00:00"}]`)
	})
}

func TestCertificatesExpiryIsASeries(t *testing.T) {
	r := newRig(t)
	r.config.Node = func() NodeStatus {
		certificate := &x509.Certificate{NotAfter: time.Unix(2_000_000_000, 0)}
		return NodeStatus{Listeners: []Listener{{Protocol: "amqp"}, {Protocol: "https", Certificate: certificate}}}
	}
	r.scrapes("/metrics", `siltmq_certificate_expiry_timestamp_seconds{protocol="https"} 2e\+09`, `no siltmq_certificate.*"amqp".*`)
}

// Telegraf's rabbitmq input gives no series of a kind unless each of its requests
// succeeds, and decodes into whole numbers where these types have them.
func TestTelegrafsRequestsAreAnswered(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.publishTo("q", 1)
	var overview struct {
		Queues  map[string]any   `json:"queue_totals"`
		Objects map[string]int64 `json:"object_totals"`
		Stats   map[string]any   `json:"message_stats"`
	}
	r.get("/api/overview", &overview)
	if overview.Queues == nil || overview.Objects == nil || overview.Stats == nil {
		t.Errorf("the overview lacks a part: %+v", overview)
	}
	var nodes []struct {
		Name   string
		Uptime int64
	}
	r.get("/api/nodes", &nodes)
	var node struct {
		Memory struct {
			Heap, Stacks int64
			Unused       int64 `json:"allocated_unused"`
			Other        int64 `json:"other_system"`
			Total        map[string]int64
		}
	}
	r.get("/api/nodes/"+nodes[0].Name+"/memory", &node)
	if m := node.Memory; m.Heap == 0 || m.Total["allocated"] != m.Heap+m.Stacks+m.Unused+m.Other {
		t.Errorf("the memory does not add up: %+v", m)
	}
	r.want(http.StatusNotFound, "GET /api/nodes/stranger/memory", "")
	var queues []struct {
		Bytes       int64   `json:"message_bytes"`
		Utilisation float64 `json:"consumer_utilisation"`
		IdleSince   string  `json:"idle_since"`
		Timestamp   *int64  `json:"head_message_timestamp"`
	}
	r.get("/api/queues", &queues)
	if len(queues) != 1 || queues[0].Bytes != 4 {
		t.Errorf("the queues are %+v", queues)
	}
	r.get("/api/exchanges", new([]object))
	r.wantJSON("GET /api/federation-links", "", "[]")
}
