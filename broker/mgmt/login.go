package mgmt

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	loginLifetime = 8 * time.Hour
	maxLogins     = 4096
)

// logins holds the browsers that have logged in, so that the UI keeps no password.
type logins struct {
	mu sync.Mutex
	// byToken is keyed by a hash, so that the lookup's time says nothing of a token.
	byToken map[[sha256.Size]byte]browserLogin
}

type browserLogin struct {
	principal access.Principal
	// expires is the end of the cookie. The principal may end sooner.
	expires time.Time
}

func (l *logins) add(p access.Principal) (token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byToken == nil {
		l.byToken = map[[sha256.Size]byte]browserLogin{}
	}
	if len(l.byToken) >= maxLogins {
		l.dropOldest()
	}
	token = rand.Text()
	l.byToken[sha256.Sum256([]byte(token))] = browserLogin{principal: p, expires: time.Now().Add(loginLifetime)}
	return token
}

// dropOldest needs l.mu.
func (l *logins) dropOldest() {
	var oldest [sha256.Size]byte
	var earliest time.Time
	for key, login := range l.byToken {
		if earliest.IsZero() || login.expires.Before(earliest) {
			oldest = key
			earliest = login.expires
		}
	}
	delete(l.byToken, oldest)
}

// cookieName differs between the brokers of one host, since a browser sends a cookie to every port.
// The address tells them apart by port, and the cluster and node behind one proxy.
func (c *call) cookieName() string {
	cluster, _ := lookup(c, func(s *meta.State) (meta.Parameter, bool) { return s.Parameter("", "", ClusterIDParameter) })
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", c.Host, cluster.Value, c.server.config.NodeName))
	return fmt.Sprintf("siltmq_login_%x", sum[:6])
}

func (c *call) loginKey() (key [sha256.Size]byte) {
	if cookie, err := c.Cookie(c.cookieName()); err == nil {
		key = sha256.Sum256([]byte(cookie.Value))
	}
	return key
}

func (c *call) resumeLogin() error {
	l := &c.server.logins
	key := c.loginKey()
	l.mu.Lock()
	login, found := l.byToken[key]
	l.mu.Unlock()
	if !found || time.Now().After(login.expires) {
		return errLogin
	}
	if c.server.broker.Reauthenticate(login.principal, c.fromLoopback()) != nil {
		return errLogin
	}
	c.setCaller(login.principal)
	return nil
}

// pathPrefix is what a handler in front, such as http.StripPrefix, took off the path that the browser asked for.
func (c *call) pathPrefix() string {
	if asked, err := url.ParseRequestURI(c.RequestURI); err == nil {
		if prefix, stripped := strings.CutSuffix(asked.EscapedPath(), c.URL.EscapedPath()); stripped {
			return prefix
		}
	}
	return ""
}

func (c *call) setLoginCookie(token string, maxAge time.Duration) {
	http.SetCookie(c.response, &http.Cookie{
		Name: c.cookieName(), Value: token, Path: c.pathPrefix() + "/", MaxAge: int(maxAge.Seconds()),
		HttpOnly: true, Secure: c.TLS != nil, SameSite: http.SameSiteStrictMode,
	})
}

func (s *Server) loginRoutes() []route {
	return []route{
		on("POST /api/login", anyone, func(c *call) (any, error) {
			var body struct{ Username, Password string }
			if err := c.decodeUpTo(4<<10, flatWeight, &body); err != nil {
				return nil, err
			}
			if err := c.login(body.Username, body.Password); err != nil {
				return nil, err
			}
			if !c.is(management) {
				return nil, errNoTag
			}
			c.setLoginCookie(s.logins.add(c.principal), loginLifetime)
			return whoami(c)
		}),
		on("DELETE /api/login", anyone, func(c *call) (any, error) {
			key := c.loginKey()
			s.logins.mu.Lock()
			delete(s.logins.byToken, key)
			s.logins.mu.Unlock()
			c.setLoginCookie("", -time.Second)
			return noContent, nil
		}),
		on("GET /api/whoami", management, whoami),
	}
}

func whoami(c *call) (any, error) {
	p := c.caller()
	return object{"name": p.Name, "tags": tags(p.Tags()), "is_internal_user": p.IsBuiltIn() || p.IsTrusted()}, nil
}
