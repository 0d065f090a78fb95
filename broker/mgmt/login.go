package mgmt

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	loginCookie   = "siltmq_login"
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
	user string
	// passwordHash ends the login when the password changes.
	passwordHash []byte
	expires      time.Time
}

func (l *logins) add(user meta.User) (token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byToken == nil {
		l.byToken = map[[sha256.Size]byte]browserLogin{}
	}
	if len(l.byToken) >= maxLogins {
		var oldest [sha256.Size]byte
		for key, login := range l.byToken {
			if first, ok := l.byToken[oldest]; !ok || login.expires.Before(first.expires) {
				oldest = key
			}
		}
		delete(l.byToken, oldest)
	}
	token = rand.Text()
	l.byToken[sha256.Sum256([]byte(token))] = browserLogin{
		user:         user.Name,
		passwordHash: user.PasswordHash,
		expires:      time.Now().Add(loginLifetime),
	}
	return token
}

func (c *call) loginKey() (key [sha256.Size]byte) {
	if cookie, err := c.Cookie(loginCookie); err == nil {
		key = sha256.Sum256([]byte(cookie.Value))
	}
	return key
}

func (c *call) resumeLogin() (meta.User, error) {
	l := &c.server.logins
	l.mu.Lock()
	login, found := l.byToken[c.loginKey()]
	l.mu.Unlock()
	if !found || time.Now().After(login.expires) {
		return meta.User{}, errLogin
	}
	user, err := c.server.broker.Identify(login.user, c.fromLoopback())
	if err != nil || !bytes.Equal(user.PasswordHash, login.passwordHash) {
		return meta.User{}, errLogin
	}
	return user, nil
}

func (c *call) setLoginCookie(token string, maxAge time.Duration) {
	http.SetCookie(c.response, &http.Cookie{
		Name: loginCookie, Value: token, Path: "/", MaxAge: int(maxAge.Seconds()),
		HttpOnly: true, Secure: c.TLS != nil, SameSite: http.SameSiteStrictMode,
	})
}

func (s *Server) loginRoutes() []route {
	return []route{
		on("POST /api/login", anyone, func(c *call) (_ any, err error) {
			var body struct{ Username, Password string }
			if err := c.decodeUpTo(4<<10, flatWeight, &body); err != nil {
				return nil, err
			}
			c.user, err = c.login(body.Username, body.Password)
			if err != nil {
				return nil, err
			}
			if !c.is(management) {
				return nil, unauthorized("Not management user")
			}
			c.setLoginCookie(s.logins.add(c.user), loginLifetime)
			return whoami(c)
		}),
		on("DELETE /api/login", anyone, func(c *call) (any, error) {
			s.logins.mu.Lock()
			defer s.logins.mu.Unlock()
			delete(s.logins.byToken, c.loginKey())
			c.setLoginCookie("", -time.Second)
			return noContent, nil
		}),
		on("GET /api/whoami", management, whoami),
	}
}

func whoami(c *call) (any, error) {
	return object{"name": c.user.Name, "tags": tags(c.user.Tags), "is_internal_user": true}, nil
}
