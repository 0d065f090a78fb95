//go:build tools

package monitoring_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// Each fault must fire a shipped alert, and be named by the doctor. No series may vanish or be counted twice.

func TestToolALostNodeIsTold(t *testing.T) {
	t.Parallel()
	s := startSite(t, perObject)
	client := harness.Connect(t, s.n3.URL)
	client.DurableQueue("classic")
	s.quorumQueue(client, "quorum")
	before := time.Now()
	client.SendText("", "classic", "1", "2", "3")
	client.SendText("", "quorum", "1", "2")
	after := time.Now()
	s.awaitDepth(s.n1, "classic", 3)
	const countedOnce = "sum(rabbitmq_queue_messages) == 5 and sum(rabbitmq_queues) == 2"
	s.await("sum(up) == 3", countedOnce, `rabbitmq_queue_info{queue="quorum",membership="leader"} and on (instance) up`+s.on(s.n3))

	s.n3.Kill()
	s.awaitAlert("SiltMQNodeDown", "instance", s.instance[s.n3])
	s.awaitAlert("SiltMQPeerLost", "peer", "n3")
	s.awaitAlert("SiltMQQueueDown", "queue", "classic")
	s.awaitAlert("SiltMQQueueAtRisk", "queue", "quorum")
	s.awaitDiagnosis(s.n1, "Node n3 is down", "Queue 'classic'")
	// The stand-in and the new leader both date the oldest messages from their arrival.
	const age = "siltmq_queue_oldest_message_age_seconds"
	s.await(countedOnce, fmt.Sprintf("count(timestamp(%s) - %[1]s > %d < %d) == 2", age, before.Unix()-2, after.Unix()+2))
}

func TestToolALostMajorityIsTold(t *testing.T) {
	t.Parallel()
	s := startSite(t, perObject)
	client := harness.Connect(t, s.n2.URL)
	s.quorumQueue(client, "q")
	client.SendText("", "q", "1", "2", "3")
	client.DurableQueue("source")
	s.shovel("shovel", "source", "amqp://")
	admin := harness.NewAdmin(t, s.n1.HTTPURL)
	admin.Put(nil, "vhosts", "upstream")
	admin.Put(harness.Object{"value": harness.Object{"uri": "amqp:///upstream"}}, "parameters", "federation-upstream", "/", "u")
	admin.Put(harness.Object{"pattern": "^amq.topic$", "definition": harness.Object{"federation-upstream": "u"}}, "policies", "/", "p")
	s.awaitDepth(s.n3, "q", 3)
	s.await("sum(up) == 3", "count(siltmq_link_running) == 2 and sum(siltmq_link_running) == 2")

	s.n1.Kill()
	s.n2.Kill()
	s.awaitAlert("SiltMQNoMajority", "instance", s.instance[s.n3])
	s.awaitAlert("SiltMQQueueDown", "queue", "q")
	s.awaitAlert("SiltMQLinkFailing", "link", "shovel")
	s.awaitAlert("SiltMQLinkFailing", "kind", "federation")
	s.awaitDiagnosis(s.n3, "Node n3 has lost its majority")
	s.await(`sum(rabbitmq_queue_messages{queue="q"}) == 3`, `count(siltmq_link_running == 0) == 2`,
		`rabbitmq_raft_term{queue="q"}`, `siltmq_queue_replicas_missing{queue="q"} == 2`, `sum(siltmq_quorum_leaders) == 0`)
}

func TestToolAHungDiskIsTold(t *testing.T) {
	t.Parallel()
	for name, calls := range map[string]string{"HungSync": harness.SyncCalls, "HungWrite": harness.WriteCalls} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, perObject)
			client := harness.Connect(t, s.n1.URL)
			client.DurableQueue("q")
			s.quorumQueue(client, "quorum")
			client.SendText("", "q", "1", "2")
			s.await(`rabbitmq_queue_messages{queue="q"} == 2`)

			harness.HangDisk(t, s.n1, calls)
			for _, queue := range []string{"q", "quorum"} {
				harness.Check(t, client.Publish("", queue, false, false, harness.Persistent([]byte("never confirmed"))))
			}
			s.awaitAlert("SiltMQNodeStuck", "instance", s.instance[s.n1])
			s.awaitDiagnosis(s.n2, "Node n1", "disk was stuck")
			on := s.on(s.n1)
			s.await("scrape_duration_seconds"+on+" < 1 and up == 1", "siltmq_store_file_bytes"+on, "rabbitmq_disk_space_available_bytes"+on,
				`rabbitmq_queue_messages{queue="q"} >= 2 and on (instance) up`+on)
		})
	}
}

func TestToolAFullDiskIsTold(t *testing.T) {
	t.Parallel()
	mount := harness.MountTmpfs(t, "64m")
	c := harness.NewCluster(t, 3, "--segment-size", "1MiB", "--disk-free-limit", "1MiB")
	c.Nodes[1].DataDir = filepath.Join(mount, "data")
	s := watch(t, c, totals)
	client := harness.Connect(t, s.n2.URL)
	client.DurableQueue("q")
	client.SendText("", "q", "1", "2")

	if err := os.WriteFile(filepath.Join(mount, "ballast"), make([]byte, 64<<20), 0o600); !disk.IsFull(err) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	s.awaitAlert("SiltMQDiskFull", "instance", s.instance[s.n2])
	s.awaitDiagnosis(s.n1, "The disk of node n2 is full")
	s.await("sum(rabbitmq_queue_messages) == 2")
}

func TestToolAQueueWithNoConsumerIsTold(t *testing.T) {
	t.Parallel()
	s := startSite(t, perObject)
	client := harness.Connect(t, s.n2.URL)
	s.quorumQueue(client, "forgotten")
	client.SendText("", "forgotten", "1")
	s.awaitAlert("SiltMQQueueUnconsumed", "vhost", "/", "queue", "forgotten")
	s.awaitDiagnosis(s.n1, "Queue 'forgotten'", "has no consumer")
}

func TestToolAFailingShovelIsTold(t *testing.T) {
	t.Parallel()
	s := startSite(t, totals)
	harness.Connect(t, s.n1.URL).DurableQueue("source")
	s.shovel("out", "source", harness.As(t, s.n2.URL, "guest", "not the password", "/"))
	s.awaitAlert("SiltMQLinkFailing", "kind", "shovel", "link", "out")
	s.awaitDiagnosis(s.n3, "Shovel 'out'", "is failing")
}

func TestToolADamagedRecordIsTold(t *testing.T) {
	t.Parallel()
	s := startSite(t, totals)
	client := harness.Connect(t, s.n1.URL)
	client.DurableQueue("q")
	damaged := harness.Body(1, 1000)
	client.Send("", "q", harness.Persistent(damaged), harness.Persistent([]byte("intact")))
	s.await("siltmq_messages_dropped_total" + s.on(s.n1) + " == 0")

	s.n1.FlipBit(damaged)
	client.WantDrained("q", "intact")
	s.awaitAlert("SiltMQDamage", "instance", s.instance[s.n1])
	s.awaitAlert("SiltMQMessagesDropped", "reason", "damaged")
	s.awaitDiagnosis(s.n2, "Node n1 has found damaged records", "1 message lost")
}
