package mgmt

import (
	"net"
	"net/netip"
	"slices"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// role is the tag that a route needs.
type role string

const (
	anyone        role = ""
	management    role = "management"
	policymaker   role = "policymaker"
	monitoring    role = "monitoring"
	administrator role = "administrator"
)

// is reports whether the caller has a role. Administrators have all, and each
// of the others includes management.
func (c *call) is(r role) bool {
	return c.trusted || slices.ContainsFunc(c.user.Tags, func(tag string) bool {
		t := role(tag)
		return t == r || t == administrator || r == management && (t == policymaker || t == monitoring)
	})
}

func (c *call) fromLoopback() bool {
	host, _, _ := net.SplitHostPort(c.RemoteAddr)
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

func (c *call) authorize(needs role) (err error) {
	if needs == anyone {
		return nil
	}
	if !c.trusted {
		c.user, err = c.authenticate()
		if err != nil {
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
	if needs != monitoring && !view(c, func(s *meta.State) bool { return c.sees(s, vhost) }) {
		return unauthorized("User not authorised to access virtual host")
	}
	if _, exists := lookup(c, func(s *meta.State) (meta.VHost, bool) { return s.VHost(vhost) }); !exists {
		return errNotFound
	}
	return nil
}

func (c *call) authenticate() (meta.User, error) {
	if name, password, given := c.BasicAuth(); given {
		return c.login(name, password)
	}
	return c.resumeLogin()
}

func (c *call) login(name, password string) (meta.User, error) {
	user, err := c.server.broker.Login(name, password, c.fromLoopback())
	if err != nil {
		c.server.log.Warn("HTTP login refused", "client", c.RemoteAddr, "reason", err.Error())
		return user, errLogin
	}
	return user, nil
}

var errLogin = unauthorized("Login failed")

// sees reports whether the caller may look at what a vhost holds.
func (c *call) sees(s *meta.State, vhost string) bool {
	_, permitted := s.Permission(c.user.Name, vhost)
	return permitted || c.is(administrator)
}

// vhosts returns the path's vhost or, if it names none, all that the caller sees.
func (c *call) vhosts() []string { return c.vhostsOr(false) }

// watchedVHosts is like vhosts for totals, which monitoring users get of all.
func (c *call) watchedVHosts() []string { return c.vhostsOr(c.is(monitoring)) }

func (c *call) vhostsOr(all bool) []string {
	if vhost, named := c.names["vhost"]; named {
		return []string{vhost}
	}
	return view(c, func(s *meta.State) (names []string) {
		for v := range s.VHosts() {
			if all || c.sees(s, v.Name) {
				names = append(names, v.Name)
			}
		}
		slices.Sort(names)
		return names
	})
}
