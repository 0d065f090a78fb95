//go:build tools

package process_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolCertificatesFollowTheirFiles(t *testing.T) {
	t.Parallel()
	s := startSecure(t, "https_listen = 127.0.0.1:0\nssl_options.verify = verify_peer")
	https := awaitLog(t, s.Broker, `protocol=https address=(\S+)\s`)[0]
	client := visitor{id: issue(t, s.root, "client", nil)}
	wantServer := func(want string) {
		t.Helper()
		trust := &tls.Config{RootCAs: x509.NewCertPool()}
		trust.RootCAs.AddCert(s.root.Leaf)
		web, err := tls.Dial("tcp", https, trust)
		check(t, err)
		defer web.Close()
		for _, state := range []tls.ConnectionState{web.ConnectionState(), s.admit(t, client).ConnectionState()} {
			if got := state.PeerCertificates[0].Subject.CommonName; got != want {
				t.Fatalf("the server is %q, want %q", got, want)
			}
		}
	}
	old := s.admit(t, client)

	staged := t.TempDir()
	issue(t, s.root, "second", nil).save(t, filepath.Join(staged, "server"))
	install := func(name string) { check(t, os.Rename(filepath.Join(staged, name), filepath.Join(s.dir, name))) }
	install("server.pem")
	awaitLog(t, s.Broker, `(?s)(keeping the old certificates[^\n]*does not match.*){2}`)
	wantServer("first")
	install("server.key")
	awaitLog(t, s.Broker, `(?s)(reloaded the certificates.*){2}`)
	wantServer("second")

	authority := issue(t, nil, "other", asAuthority)
	authority.save(t, filepath.Join(staged, "ca"))
	install("ca.pem")
	awaitLog(t, s.Broker, `(?s)(reloaded the certificates" protocol=amqps.*){2}`)
	s.admit(t, visitor{id: issue(t, authority, "client", nil)})
	s.refuse(t, client, "unknown authority")

	_, err := old.Channel()
	check(t, err)
	if n := strings.Count(s.Log(), "keeping the old"); n != 2 {
		t.Errorf("the mismatch was logged %d times for two listeners", n)
	}
}

func TestToolClusterSecretFollowsItsFile(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2)
	check(t, os.WriteFile(c.SecretFile, []byte("short"), 0o600))
	awaitLog(t, c.Nodes[0], "keeping the old cluster secrets.*5 bytes")
	check(t, os.WriteFile(c.SecretFile, []byte(harness.Name()), 0o600))
	awaitLog(t, c.Nodes[0], "reloaded the cluster secrets")
	// It returns with only the new secret, and a confirm takes both nodes.
	c.Nodes[1].Stop()
	c.Nodes[1].Start()
	client := harness.Connect(t, c.Nodes[1].URL)
	client.DurableQueue("q")
	client.SendText("", "q", "hello")
}
