package mgmt

import (
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/front/proxy"
)

// role is the tag that a route needs.
type role = access.Role

const (
	anyone        role = ""
	management         = access.Management
	policymaker        = access.Policymaker
	monitoring         = access.Monitoring
	administrator      = access.Administrator
	// linkWatcher is either tag. A policymaker makes links, and sees those of their own vhosts.
	linkWatcher = monitoring + " or " + policymaker
)

// caller returns whom the call is served for. It may do nothing before a login.
func (c *call) caller() *access.Principal {
	switch {
	case c.trusted:
		return new(access.Trusted())
	case c.principal.Name != c.user.Name:
		// Another node has checked the login, and has passed on only the name.
		p, _ := c.server.broker.Authenticate(access.Credentials{Name: c.user.Name, Verified: true, Loopback: true})
		return &p
	}
	return &c.principal
}

func (c *call) setCaller(p access.Principal) {
	c.principal = p
	c.user = meta.User{Name: p.Name}
}

// is reports whether the caller has a role.
func (c *call) is(r role) bool {
	if r == linkWatcher {
		return c.is(monitoring) || c.is(policymaker)
	}
	return c.caller().Is(r)
}

func (c *call) fromLoopback() bool {
	if _, proxied := c.Context().Value(http.LocalAddrContextKey).(proxy.Addr); proxied {
		return false
	}
	host, _, _ := net.SplitHostPort(c.RemoteAddr)
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

func (c *call) authorize(needs role) error {
	if needs == anyone {
		return nil
	}
	if !c.trusted {
		if err := c.authenticate(); err != nil {
			return err
		}
	}
	if !c.is(needs) {
		return unauthorized("Not " + string(needs) + " user")
	}
	vhost, named := c.names["vhost"]
	if !named {
		return nil
	}
	watchesAll := (needs == monitoring || needs == linkWatcher) && c.is(monitoring)
	if !watchesAll && !c.sees(vhost) {
		return unauthorized("User not authorised to access virtual host")
	}
	if _, exists := lookup(c, func(s *meta.State) (meta.VHost, bool) { return s.VHost(vhost) }); !exists {
		return errNotFound
	}
	return nil
}

// authenticate sets the caller by the request's password, or else by its cookie.
func (c *call) authenticate() error {
	if name, password, given := c.BasicAuth(); given {
		return c.login(name, password)
	}
	return c.resumeLogin()
}

func (c *call) login(name, password string) error {
	p, err := c.server.broker.Authenticate(access.Credentials{Name: name, Secret: password, Loopback: c.fromLoopback()})
	if err != nil {
		c.recordRefusedLogin(name, err)
		return errLogin
	}
	c.setCaller(p)
	if !c.is(management) {
		c.recordRefusedLogin(name, errNoTag)
	}
	return nil
}

var (
	errLogin = unauthorized("Login failed")
	errNoTag = unauthorized("Not management user")
)

// sees reports whether the caller may look at what a vhost holds.
func (c *call) sees(vhost string) bool { return c.caller().MayEnter(vhost) || c.is(administrator) }

// vhosts returns the path's vhost or, if it names none, all that the caller sees.
func (c *call) vhosts() []string { return c.vhostsOr(false) }

// watchedVHosts is like vhosts for totals, which monitoring users get of all.
func (c *call) watchedVHosts() []string { return c.vhostsOr(c.is(monitoring)) }

func (c *call) vhostsOr(all bool) []string {
	if vhost, named := c.names["vhost"]; named {
		return []string{vhost}
	}
	names := view(c, func(s *meta.State) (names []string) {
		for v := range s.VHosts() {
			names = append(names, v.Name)
		}
		return names
	})
	var seen []string
	for _, name := range names {
		if all || c.sees(name) {
			seen = append(seen, name)
		}
	}
	slices.Sort(seen)
	return seen
}
