package process_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/pires/go-proxyproto"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// sendingHeader dials as a proxy does. An empty header leaves the connection as it is.
func sendingHeader(header string) func(network, address string) (net.Conn, error) {
	return func(network, address string) (net.Conn, error) {
		socket, err := amqp.DefaultDial(harness.Patience)(network, address)
		if err == nil {
			_, err = io.WriteString(socket, header)
		}
		return socket, err
	}
}

func proxyHeader(t *testing.T, version byte, client string) string {
	from := &net.TCPAddr{IP: net.ParseIP(client), Port: 4000}
	header, err := proxyproto.HeaderProxyFromAddrs(version, from, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 5672}).Format()
	check(t, err)
	return string(header)
}

// getBehindHeader returns zero if there is no answer.
func getBehindHeader(header string, trust *tls.Config, address string) (status int, body string) {
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		return sendingHeader(header)(network, address)
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, TLSClientConfig: trust.Clone(), DisableKeepAlives: true}}
	response, err := client.Get(address)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a cut body fails the comparison
	return response.StatusCode, string(text)
}

func TestTrustedProxyNamesTheClientOnEveryListener(t *testing.T) {
	t.Parallel()
	s := startSecure(t, `proxy_protocol = true
		trusted_proxies = 127.0.0.1
		https_listen = 127.0.0.1:0
		log_level = debug
		loopback_users = local`)
	admin := harness.NewAdmin(t, s.HTTPURL)
	admin.Put(harness.Object{"password": "local", "tags": "administrator"}, "users", "local")
	admin.Permit("/", "local", ".*", ".*", ".*")
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(s.root.Leaf)
	brokers := []string{"amqp://%s@" + s.Address, "amqps://%s@" + s.tlsPoint}
	apis := []string{
		"http://%s@" + awaitLog(t, s.Broker, `protocol=http address=(\S+)\s`)[0],
		"https://%s@" + awaitLog(t, s.Broker, `protocol=https address=(\S+)\s`)[0],
	}
	connect := func(header, address string) (*amqp.Connection, error) {
		return amqp.DialConfig(address, amqp.Config{Dial: sendingHeader(header), TLSClientConfig: trust.Clone()})
	}

	c := harness.Connect(t, s.URL)
	c.DurableQueue("q")
	for i, broker := range brokers {
		client := fmt.Sprint("198.51.100.", i+1)
		header := proxyHeader(t, byte(i+1), client)
		conn, err := connect(header, fmt.Sprintf(broker, "guest:guest"))
		check(t, err)
		ch, err := conn.Channel()
		check(t, err)
		deliveries, err := ch.Consume("q", "", true, false, false, false, nil)
		check(t, err)
		c.Send("", "q", harness.Persistent(harness.Body(7, 1<<20))) // large enough to be written from where it lies
		if _, intact := harness.Number(harness.Receive(t, deliveries).Body); !intact {
			t.Error("the message is damaged")
		}
		_, listed := getBehindHeader(header, trust, fmt.Sprintf(apis[i], "guest:guest")+"/api/connections?columns=peer_host")
		if !strings.Contains(listed, `"`+client+`"`) {
			t.Errorf("%s is not among the connections: %s", client, listed)
		}
		check(t, conn.Close())
		awaitLog(t, s.Broker, "client="+client+":4000")
		getBehindHeader(proxyHeader(t, byte(2-i), client+"0"), trust, fmt.Sprintf(apis[i], "guest:wrong")+"/api/whoami")
		awaitLog(t, s.Broker, client+"0:4000")
	}

	// Nothing that comes from a proxy's address is local, whatever it says.
	for _, header := range []string{proxyHeader(t, 1, "198.51.100.1"), proxyHeader(t, 2, "127.0.0.1"), "PROXY UNKNOWN\r\n", ""} {
		for i, broker := range brokers {
			if _, err := connect(header, fmt.Sprintf(broker, "local:local")); harness.Code(err) != amqp.AccessRefused {
				t.Errorf("%s behind %q: %v", broker, header, err)
			}
			if status, body := getBehindHeader(header, trust, fmt.Sprintf(apis[i], "local:local")+"/api/whoami"); status != http.StatusUnauthorized {
				t.Errorf("%s behind %q: %d %s", apis[i], header, status, body)
			}
			if status, body := getBehindHeader(header, trust, fmt.Sprintf(apis[i], "")+"/livez"); status != http.StatusOK {
				t.Errorf("the probe of %s behind %q: %d %s", apis[i], header, status, body)
			}
		}
	}
}

func TestOtherPeersAreServedAsBeforeButNotBelieved(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--proxy-protocol", "--trusted-proxies", "192.0.2.0/24")
	harness.Connect(t, b.URL) // as guest, who must be local
	harness.NewAdmin(t, b.HTTPURL).Put(nil, "vhosts", "v")
	header := proxyHeader(t, 1, "198.51.100.1")
	if _, err := amqp.DialConfig(b.URL, amqp.Config{Dial: sendingHeader(header)}); err == nil {
		t.Error("AMQP took the header")
	}
	if status, _ := getBehindHeader(header, nil, b.HTTPURL+"/livez"); status != 0 {
		t.Errorf("HTTP answered the header with %d", status)
	}
	awaitLog(t, b, `(?s)(peer=127\.0\.0\.1:\d+ reason="the peer is not among trusted_proxies".*){2}`)
}

func TestPathPrefixServesBesideTheRoot(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--config", configFile(t, "management.path_prefix = /my/mq"))
	harness.Connect(t, b.URL).DurableQueue("a/../b%")
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	do := func(method, path, body string, want int) http.Header {
		t.Helper()
		request, err := http.NewRequest(method, b.HTTPURL+path, strings.NewReader(body))
		check(t, err)
		response, err := client.Do(request)
		check(t, err)
		check(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s %s: %s, want %d", method, path, response.Status, want)
		}
		return response.Header
	}
	for _, prefix := range []string{"/my/mq", ""} {
		for _, path := range []string{"/", "/ui/main.js", "/livez", "/readyz", "/metrics", "/api/queues/%2F/" + url.PathEscape("a/../b%")} {
			do(http.MethodGet, prefix+path, "", http.StatusOK)
		}
		login := do(http.MethodPost, prefix+"/api/login", `{"username":"guest","password":"guest"}`, http.StatusOK)
		if cookie := login.Get("Set-Cookie"); !strings.Contains(cookie, "; Path="+prefix+"/;") {
			t.Errorf("under %q the cookie is %s", prefix, cookie)
		}
		if code, output := harness.Run(t, "ctl", "--url", b.HTTPURL+prefix, "list_queues", "name"); code != 0 || !strings.Contains(output, "a/../b%") {
			t.Errorf("ctl under %q exited with %d: %s", prefix, code, output)
		}
	}
	if to := do(http.MethodGet, "/my/mq?a=b", "", http.StatusTemporaryRedirect).Get("Location"); to != "/my/mq/?a=b" {
		t.Errorf("redirected to %s", to)
	}
	for _, path := range []string{"/my", "/my/mqapi/overview", "/my%2Fmq/api/overview", "/my/mq/my/mq/"} {
		do(http.MethodGet, path, "", http.StatusNotFound)
	}
}
