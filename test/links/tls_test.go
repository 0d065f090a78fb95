package links_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// tlsPeer is a broker that listens for AMQPS.
type tlsPeer struct {
	*shovelHost
	address, trustingURI string
	// refusals holds URIs that must not connect, each with the cause.
	refusals map[string]string
}

func newTLSPeer(t *testing.T) tlsPeer {
	certificate, key := harness.SelfSigned(t)
	stranger, _ := harness.SelfSigned(t)
	file := filepath.Join(t.TempDir(), "siltmq.conf")
	check(t, os.WriteFile(file, fmt.Appendf(nil, "ssl_options.certfile = %s\nssl_options.keyfile = %s\n", certificate, key), 0o600))
	h := newShovelHost(t, "--config", file, "--amqps-listen", "127.0.0.1:0")
	var address []string
	harness.Eventually(t, func() error {
		if address = regexp.MustCompile(`protocol=amqps address=(\S+)\s`).FindStringSubmatch(h.Log()); address == nil {
			return fmt.Errorf("no AMQPS listener in %s", h.Log())
		}
		return nil
	})
	uri := "amqps://" + address[1]
	trusting := func(path string) string { return uri + "?cacertfile=" + url.QueryEscape(path) }
	return tlsPeer{h, address[1], trusting(certificate), map[string]string{
		uri:                "failed to verify certificate",
		trusting(stranger): "failed to verify certificate",
		trusting(certificate) + "&server_name_indication=other.test": "other.test",
		trusting(t.TempDir()): "not a plain file",
	}}
}

func TestShovelVerifiesCertificates(t *testing.T) {
	t.Parallel()
	h := newTLSPeer(t)
	h.fill("in", "a")
	for uri, cause := range h.refusals {
		h.define("s", harness.Object{"dest-uri": uri})
		h.await("s", harness.Object{"state": "error", "error": cause})
	}
	h.define("s", harness.Object{"dest-uri": h.trustingURI})
	h.await("s", harness.Object{"forwarded": 1})
	h.awaitQueue("out", "a")
}

func TestFederationVerifiesCertificates(t *testing.T) {
	t.Parallel()
	up, down := newTLSPeer(t), newSite(t)
	down.bind("q", "#")
	for uri, cause := range up.refusals {
		down.federateFrom(uri, nil)
		down.awaitLinkError(cause)
		// Two causes are alike, and the last link's must not pass for the next one's.
		down.admin.Delete("policies", "/", "federate")
		down.awaitLinks()
	}
	if up.HasExchange("events") {
		t.Error("a link reached a peer that it could not verify")
	}

	up.fill("work", "job")
	down.DurableQueue("work")
	down.federateFrom(up.trustingURI, nil)
	down.awaitLinks("up exchange running", "up queue running")
	up.SendText("events", "key", "event")
	wantFields(t, onlyHop(t, down.expect("q", "event")), harness.Object{"uri": "amqps://" + up.address})
	if d := harness.Receive(t, down.Subscribe("work", 1)); string(d.Body) != "job" {
		t.Errorf("got %q, want the job", d.Body)
	}
}
