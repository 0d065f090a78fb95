package cluster_test

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// newSite returns nodes of these names, whose ports outlast the restart of a restore.
func newSite(t *testing.T, names ...string) *harness.Cluster {
	c := harness.NewCluster(t, len(names))
	for i, node := range c.Nodes {
		node.Name = names[i]
	}
	for _, node := range c.Nodes {
		node.Flags = append(c.Flags(node, c.Nodes...), "--amqp-listen", harness.FreeAddress(t), "--http-listen", harness.FreeAddress(t))
	}
	return c
}

func startSite(t *testing.T, names ...string) *harness.Cluster {
	c := newSite(t, names...)
	c.Start()
	return c
}

// fill gives each node a classic queue of its name, and the cluster the quorum queue "q", with ten messages each.
func fill(t *testing.T, c *harness.Cluster) {
	for _, node := range c.Nodes {
		client := connect(t, node)
		client.DurableQueue(node.Name)
		sendNumbered(client, node.Name, 0, 10, 20_000)
	}
	client := connect(t, c.Nodes[0])
	quorumQueue(t, client, "q")
	sendNumbered(client, "q", 0, 10, 100)
}

// through returns an operator whose requests to node pass a proxy, which tamper sets up.
func through(t *testing.T, node *harness.Broker, tamper func(*httputil.ReverseProxy)) operator {
	target, err := url.Parse(node.HTTPURL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	tamper(proxy)
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return operate(t, &harness.Broker{HTTPURL: server.URL})
}

// brokenAfter is a body that fails once it has given some bytes.
func brokenAfter(body io.ReadCloser, bytes int64) io.ReadCloser {
	broken, feed := io.Pipe()
	_ = feed.CloseWithError(io.ErrUnexpectedEOF) // it cannot fail
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(body, bytes), broken), body}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestARestoreRefusesWhatIsUnsafeAndOutlastsInterruptions(t *testing.T) {
	t.Parallel()
	old := harness.StartCluster(t, 3)
	fill(t, old)
	source, dir := operate(t, old.Nodes[0]), t.TempDir()
	source.Put(harness.Object{"value": harness.Object{"uri": old.Nodes[0].URL}}, "parameters", "federation-upstream", "/", "old")
	source.Put(harness.Object{"password": "secret", "tags": "monitoring"}, "users", "watcher")
	operateAs(t, old.Nodes[0], "watcher", "secret").ctl(77, "backup_cluster "+dir)
	breaking := through(t, old.Nodes[0], func(p *httputil.ReverseProxy) {
		p.FlushInterval = -1
		p.ModifyResponse = func(r *http.Response) error {
			if r.Request.Method == http.MethodPost {
				r.Body = brokenAfter(r.Body, 100_000)
			}
			return nil
		}
	})
	breaking.ctl(69, "backup_cluster "+dir, "not completed")

	// The old cluster still runs, and the new one has its names and its secret.
	site := newSite(t, "n1", "n2", "n3")
	secret, err := os.ReadFile(old.SecretFile)
	check(t, errors.Join(err, os.WriteFile(site.SecretFile, secret, 0o600)))
	site.Start()
	admin := operate(t, site.Nodes[1])
	admin.ctl(65, "restore_cluster "+dir, "no complete backup")
	source.ctl(0, "backup_cluster "+dir)
	source.ctl(0, "audit --type cluster.backup.taken", "guest")
	sendNumbered(connect(t, old.Nodes[0]), "n2", 10, 30, 20_000)
	breaking.ctl(69, "backup_cluster "+dir, "not completed")

	source.ctl(65, "restore_cluster "+dir, "not empty")
	admin.ctl(65, "backup_cluster "+dir, "another cluster")
	admin.ctl(64, "restore_cluster --map n1=n2 "+dir, "'n2' needs a node of its own")
	admin.ctl(64, "restore_cluster --map n9=n2 "+dir, "no such node")
	altered := t.TempDir()
	check(t, os.CopyFS(altered, os.DirFS(dir)))
	check(t, os.WriteFile(filepath.Join(altered, "node-n3", "FORMAT"), []byte("siltmq data format 9\n"), 0o600))
	admin.ctl(65, "restore_cluster "+altered, "node-n3/FORMAT fails its checksum")
	admin.ctl(0, "restore_cluster --dry-run "+dir, "Nothing was changed")

	pass := http.DefaultTransport.RoundTrip
	interrupted := func(trip roundTripper) operator {
		return through(t, site.Nodes[1], func(p *httputil.ReverseProxy) { p.Transport = trip })
	}
	interrupted(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/n3") {
			r.Body = brokenAfter(r.Body, 100_000)
		}
		return pass(r)
	}).ctl(69, "restore_cluster "+dir)
	awaitLog(t, site.Nodes[2], "a part of a restore was not completed")
	if _, err := os.Stat(filepath.Join(site.Nodes[2].DataDir, "RESTORE.incoming")); err == nil {
		t.Error("half of a part is left")
	}

	// A queue that is declared once all nodes have their parts still stops the commit.
	late := connect(t, site.Nodes[1])
	interrupted(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			late.DurableQueue("late")
		}
		return pass(r)
	}).ctl(70, "restore_cluster "+dir, "not empty")
	admin.Delete("queues", "/", "late")

	// The answer to the commit is lost, and a node dies before it has heard of that.
	killed := make(chan struct{})
	interrupted(func(r *http.Request) (*http.Response, error) {
		answer, err := pass(r)
		if err != nil || r.Method != http.MethodPost {
			return answer, err
		}
		site.Nodes[2].Kill()
		close(killed)
		return nil, errors.Join(answer.Body.Close(), io.ErrUnexpectedEOF)
	}).ctl(69, "restore_cluster --no-links "+dir)
	<-killed
	site.Nodes[2].Start()
	harness.Eventually(t, func() error {
		if code, output := harness.Run(t, "ctl", "--url", admin.url, "restore_cluster", dir); code != 0 || !strings.Contains(output, "already") {
			return errors.New(output)
		}
		return nil
	})
	admin.ctl(0, "audit --type cluster.restored", "guest")
	admin.sees("", "name", "parameters", "federation-upstream")
	admin.sees("guest, watcher", "name", "users")
	for _, queue := range []string{"n1", "n2", "n3", "q"} {
		wantNumbered(t, connect(t, site.Nodes[0]), queue, 0, 10)
	}

	// Even if it is pointed at the old cluster, a restored node is refused, and changes nothing there.
	stray := site.Nodes[2]
	stray.Stop()
	stray.Flags = site.Flags(stray, old.Nodes[0], old.Nodes[1])
	if stray.Launch(); !strings.Contains(stray.AwaitRefusal(), "different clusters") {
		t.Fatalf("the node does not name the cause:\n%s", stray.Log())
	}
	source.sees("n1 true, n2 true, n3 true", "name running", "nodes")
	wantNumbered(t, connect(t, old.Nodes[2]), "q", 0, 10)
}

func TestABackupGoesWithoutANodeOnlyIfThatIsAccepted(t *testing.T) {
	t.Parallel()
	old := harness.StartCluster(t, 3)
	fill(t, old)
	_, err := connect(t, old.Nodes[2]).QueueDeclare("lone", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	check(t, err)
	source, whole, dir := operate(t, old.Nodes[0]), t.TempDir(), t.TempDir()
	source.ctl(0, "backup_cluster "+whole)
	// n2 may still lack these when it is copied.
	old.Nodes[1].Stop()
	sendNumbered(connect(t, old.Nodes[0]), "q", 10, 20, 100)
	old.Nodes[1].Start()
	old.Nodes[2].Stop()
	source.sees("n1 true, n2 true, n3 false", "name running", "nodes")

	source.ctl(69, "backup_cluster "+dir, "node n3 is not reachable", "classic queue 'n3'", "quorum queue 'lone'", "--accept-missing=n3")
	source.ctl(69, "backup_cluster --accept-missing=n2 "+dir, "--accept-missing=n3")
	source.ctl(65, "backup_cluster --accept-missing=n3 "+whole, "has node n3", "left as it is")
	source.ctl(0, "backup_cluster --accept-missing=n3 "+dir, "Missing: node n3")
	old.Nodes[1].Stop()
	source.ctl(69, "backup_cluster --accept-missing=n2,n3 "+t.TempDir(), "needs a majority")
	old.Nodes[0].Kill()

	site := startSite(t, "n1", "n2", "n3")
	admin := operate(t, site.Nodes[2])
	admin.ctl(0, "restore_cluster "+dir, "Missing: node n3", "The cluster is restored")
	admin.sees("[n1 n2 n3]", "online", "queues", "/", "q")
	for queue, count := range map[string]uint64{"n1": 10, "n2": 10, "n3": 0, "q": 20} {
		wantNumbered(t, connect(t, site.Nodes[2]), queue, 0, count)
	}
	admin.ctl(0, "recover_cluster --confirm", "'lone'", "starts empty")
	wantNumbered(t, connect(t, site.Nodes[0]), "lone", 0, 0)
}
