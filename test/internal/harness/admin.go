package harness

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"testing"
)

// Object is a JSON object.
type Object = map[string]any

// Admin is a client of RabbitMQ's HTTP API. Its methods take a path as
// unescaped segments, starting after /api.
type Admin struct {
	t    testing.TB
	base *url.URL
}

// NewAdmin logs in as the URL's user, or as guest if it names none.
func NewAdmin(t testing.TB, base string) *Admin {
	t.Helper()
	u, err := url.Parse(base)
	Check(t, err)
	if u.User == nil {
		u.User = url.UserPassword("guest", "guest")
	}
	u.Path = ""
	return &Admin{t: t, base: u}
}

// SharedAdmin returns a client of the broker at SharedURL. For an outside
// broker, SILTMQ_TEST_HTTP_URL must be set too.
func SharedAdmin(t testing.TB) *Admin {
	t.Helper()
	if os.Getenv("SILTMQ_TEST_URL") == "" {
		Check(t, startShared())
		return NewAdmin(t, shared.HTTPURL)
	}
	url := os.Getenv("SILTMQ_TEST_HTTP_URL")
	if url == "" {
		t.Fatal("SILTMQ_TEST_URL is set, so SILTMQ_TEST_HTTP_URL must give that broker's HTTP API")
	}
	return NewAdmin(t, url)
}

// Do makes a request, with no body if that is nil, and returns the answer.
func (a *Admin) Do(method string, body Object, path ...string) (status int, answer string) {
	a.t.Helper()
	target := a.base.String() + "/api"
	for _, segment := range path {
		target += "/" + url.PathEscape(segment)
	}
	var encoded bytes.Buffer
	if body != nil {
		Check(a.t, json.NewEncoder(&encoded).Encode(body))
	}
	request, err := http.NewRequest(method, target, &encoded)
	Check(a.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	Check(a.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(a.t, err)
	return response.StatusCode, string(text)
}

// Put creates or replaces something.
func (a *Admin) Put(body Object, path ...string) {
	a.t.Helper()
	if status, answer := a.Do(http.MethodPut, body, path...); status/100 != 2 {
		a.t.Fatalf("PUT %q: %d %s", path, status, answer)
	}
}

// Delete removes something, if it is there.
func (a *Admin) Delete(path ...string) {
	a.t.Helper()
	if status, answer := a.Do(http.MethodDelete, nil, path...); status/100 != 2 && status != http.StatusNotFound {
		a.t.Fatalf("DELETE %q: %d %s", path, status, answer)
	}
}

// Permit sets a user's three patterns in a vhost.
func (a *Admin) Permit(vhost, user, configure, write, read string) {
	a.t.Helper()
	a.Put(Object{"configure": configure, "write": write, "read": read}, "permissions", vhost, user)
}

// As returns an AMQP URL for the same broker with another login and vhost.
func As(t testing.TB, broker, user, password, vhost string) string {
	t.Helper()
	u, err := url.Parse(broker)
	Check(t, err)
	u.User = url.UserPassword(user, password)
	u.Path = "/" + vhost
	u.RawPath = "/" + url.PathEscape(vhost)
	return u.String()
}
