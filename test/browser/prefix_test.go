//go:build tools

package browser

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIStaysUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--path-prefix", "/my/mq")
	harness.Connect(t, b.URL).DurableQueue("a/b")
	target, err := url.Parse(b.HTTPURL)
	check(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	// As an Ingress, this passes on only what is under the prefix.
	ingress := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/my/mq") {
			t.Errorf("the browser asked for %s", r.URL)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(ingress.Close)

	b.HTTPURL = ingress.URL + "/my/mq"
	p := open(t, b, "401")
	p.logIn("guest", "guest")
	p.until(`location.pathname === '/my/mq/'`)
	p.visit("Queues")
	p.visit("a/b")
	p.do(chromedp.Reload())
	p.sees("h1", "a/b")
	p.press("Log out")
	p.until(`$('[name=password]')`)
	p.do(chromedp.Reload())
	p.until(`$('[name=password]')`)
}
