package link

import (
	"net/url"
	"testing"

	"github.com/siltmq/siltmq/internal/base/client"
)

// FuzzURI checks that the client is given the login and vhost that were written,
// and that the form for logs has no secret.
func FuzzURI(f *testing.F) {
	for _, raw := range []string{
		"amqp://", "amqp:///a%2Fb", "amqp://user:p%40ss@[::1]:5672/v?heartbeat=5&connection_timeout=100",
		"amqps://host?verify=verify_none&auth_mechanism=external&password=secret", "amqp://host/a%40b", "amqp://host#%40",
	} {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := ParseURI(raw, "/")
		if err != nil {
			return
		}
		if shown, err := url.Parse(u.String()); err == nil && (shown.User != nil || shown.RawQuery != "") {
			t.Fatalf("it is shown as %q", u)
		}
		if err := client.CheckURL(u.dialString()); err != nil {
			t.Fatalf("the client refuses %q: %v", u.dialString(), err)
		}
		again, err := ParseURI(u.dialString(), "other")
		if err != nil || again.VHost != u.VHost || again.url.User.String() != u.url.User.String() || !u.Local() && again.url.Host != u.url.Host {
			t.Fatalf("the client is given %q, %v", u.dialString(), err)
		}
	})
}
