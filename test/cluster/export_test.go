package cluster_test

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestExportAndImportWorkThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home := connect(t, c.Nodes[0])
	home.DurableQueue("classic")
	quorumQueue(t, home, "quorum")
	file := filepath.Join(t.TempDir(), "export")
	for _, queue := range []string{"classic", "quorum"} {
		sendNumbered(home, queue, 0, 1100, 20)
		operate(t, c.Nodes[1]).ctl(0, "export_messages "+queue+" "+file, "Exported 1100 messages")
		wantNumbered(t, home.Sibling(), queue, 0, 1100)
	}
	home.DurableQueue("classic-copy")
	quorumQueue(t, home, "quorum-copy")
	for _, queue := range []string{"classic-copy", "quorum-copy"} {
		operate(t, c.Nodes[2]).ctl(0, "import_messages "+file+" --queue "+queue, "Imported 1100 messages")
		wantNumbered(t, home.Sibling(), queue, 0, 1100)
	}

	// In the middle of a resize, a key's messages are in two shards.
	s := createSharded(t, c.Nodes[0], 3)
	sendEach(home, s.name, "-first")
	s.resize(2)
	sendEach(home, s.name, "-second")
	operate(t, c.Nodes[1]).ctl(0, "export_messages orders "+file, "Exported 120 messages")
	s.admin().Put(harness.Object{"shards": 2}, "sharded-queues", "/", "copy")
	operate(t, c.Nodes[2]).ctl(0, "import_messages "+file+" --queue copy", "Imported 120 messages")
	bodies := map[string][]string{}
	for _, shard := range []string{"copy.0", "copy.1"} {
		operate(t, c.Nodes[0]).ctl(0, "export_messages "+shard+" "+file)
		text, err := os.ReadFile(file)
		check(t, err)
		for line := range strings.Lines(string(text)) {
			m, err := msgline.Decode([]byte(line))
			check(t, err)
			where := shard + " " + string(m.Exchange) + " " + string(m.RoutingKey)
			bodies[where] = append(bodies[where], strings.TrimPrefix(string(m.Body), string(m.RoutingKey)))
		}
	}
	for where, got := range bodies {
		if len(bodies) != 60 || !slices.Equal(got, []string{"-first", "-second"}) || !strings.Contains(where, " orders ") {
			t.Fatalf("%s has %v, among %d keys", where, got, len(bodies))
		}
	}
}

func TestExportGoesOnUnderANewLeader(t *testing.T) {
	t.Parallel()
	const count = 4000
	c := harness.StartCluster(t, 3)
	leader := connect(t, c.Nodes[0])
	quorumQueue(t, leader, "q")
	// This is more than the sockets hold, so later pages are read after the kill.
	sendNumbered(leader, "q", 0, count, 4000)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, operate(t, c.Nodes[1]).url+"/api/queues/%2F/q/export", nil)
	check(t, err)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	c.Nodes[0].Kill()
	lines := bufio.NewScanner(response.Body)
	var next uint64
	for ; lines.Scan(); next++ {
		m, err := msgline.Decode(lines.Bytes())
		check(t, err)
		if got, intact := harness.Number(m.Body); got != next || !intact {
			t.Fatalf("got message %d (intact: %t), want %d", got, intact, next)
		}
	}
	if lines.Err() != nil || next != count {
		t.Errorf("it ended after %d messages with %v", next, lines.Err())
	}
}
