package ctl

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/siltmq/siltmq/internal/storage/datadir"
)

// An endpoint is the way to one broker.
type endpoint struct {
	client http.Client
	// base ends in /api and holds no password.
	base  string
	login *url.Userinfo
	// host is empty for the socket.
	host string
	// place follows "the broker" in messages.
	place string
}

func (c *call) locate() (*endpoint, error) {
	for _, name := range []string{"url", "data-dir"} {
		// An unset shell variable must not send a command to some other broker.
		if c.has(name) && c.values[name] == "" {
			return nil, fail(exitUsage, "--%s is empty", name)
		}
	}
	// Options beat variables, and a URL beats a directory.
	if c.has("url") {
		return atURL(c.values["url"], c.values["cacert"])
	}
	if address := os.Getenv("SILTMQ_URL"); address != "" && !c.has("data-dir") {
		return atURL(address, c.values["cacert"])
	}
	if dir := cmp.Or(c.values["data-dir"], os.Getenv("SILTMQ_DATA_DIR")); dir != "" {
		return inDirectory(dir), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	conn, err := datadir.Dir(c.DataDir).DialControl(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return atURL("http://"+c.HTTPAddress, "")
	} else if err == nil {
		_ = conn.Close() // nothing was sent
	}
	return inDirectory(c.DataDir), nil
}

func inDirectory(dir string) *endpoint {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return datadir.Dir(dir).DialControl(ctx) }
	return &endpoint{client: newClient(&http.Transport{DialContext: dial}), base: "http://localhost/api", place: "in " + dir}
}

func atURL(address, authorities string) (*endpoint, error) {
	u, err := url.Parse(address) // its error would quote the password
	if err != nil || !isWebURL(u) {
		return nil, fail(exitUsage, "the URL must be like http[s]://USER:PASSWORD@HOST:PORT, with special characters percent-encoded")
	}
	trust := &tls.Config{}
	if authorities != "" {
		text, err := os.ReadFile(authorities)
		if err != nil {
			return nil, fail(exitUsage, "--cacert: %v", err)
		}
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM(text) {
			return nil, fail(exitUsage, "--cacert: %s holds no PEM certificate", authorities)
		}
	}
	root := u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api")
	return &endpoint{
		client: newClient(&http.Transport{TLSClientConfig: trust}), base: root + "/api",
		login: cmp.Or(u.User, url.UserPassword("guest", "guest")), host: u.Hostname(), place: "at " + root,
	}, nil
}

// isWebURL refuses an @ past the host, which ends a password whose start was read as a port.
func isWebURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

// newClient follows no redirect, which would turn a change into a GET that succeeds.
func newClient(transport *http.Transport) http.Client {
	return http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// unreachable explains a request that got no answer.
func (e *endpoint) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fail(exitTimeout, "the broker %s did not answer in time", e.place)
	case errors.Is(err, fs.ErrNotExist):
		return fail(exitUnavailable, "no broker is running %s", e.place)
	case e.host == "" && errors.Is(err, fs.ErrPermission):
		return fail(exitRefused, "only the directory's owner may use the socket %s", e.place)
	case untrusted:
		return fail(exitRefused, "the certificate of the broker %s is from an unknown authority; name it with --cacert", e.place)
	}
	return fail(exitUnavailable, "cannot reach the broker %s: %v", e.place, err)
}
