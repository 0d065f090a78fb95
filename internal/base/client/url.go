package client

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// endpoint is what a URL says about where and how to connect.
type endpoint struct {
	tls            bool
	host, port     string
	user, password string
	vhost          string
}

func (e endpoint) address() string { return net.JoinHostPort(e.host, e.port) }

// CheckURL reports why Dial would not take a URL.
func CheckURL(raw string) error {
	_, err := parseURL(raw)
	return err
}

// Address returns the host and port that Dial would connect to.
func Address(raw string) (string, error) {
	e, err := parseURL(raw)
	return e.address(), err
}

// VHostPath returns the path of a URL for vhost. Dial would refuse a bare @ there.
func VHostPath(vhost string) string {
	return "/" + strings.ReplaceAll(url.PathEscape(vhost), "@", "%40")
}

// parseURL never quotes raw in an error: where a malformed URL has its
// password cannot be known.
func parseURL(raw string) (endpoint, error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	e := endpoint{port: "5672", user: "guest", password: "guest"}
	switch strings.ToLower(scheme) {
	case "amqp":
	case "amqps":
		e.tls = true
		e.port = "5671"
	default:
		return e, errors.New("the URL must start with amqp:// or amqps://")
	}
	// An @ past the authority means that a bare / ? or # cut the password short,
	// and its first part would pass for a port.
	end := strings.IndexAny(rest, "/?#")
	strayAt := end >= 0 && strings.Contains(rest[end:], "@")
	u, err := url.Parse(raw)
	if err != nil || strayAt {
		return e, errors.New("the URL is not of the form amqp://user:password@host:port/vhost, with special characters percent-encoded")
	}
	e.host = cmp.Or(u.Hostname(), "localhost")
	e.port = cmp.Or(u.Port(), e.port)
	e.vhost = cmp.Or(strings.TrimPrefix(u.Path, "/"), "/")
	if u.User != nil {
		e.user = u.User.Username()
		if password, ok := u.User.Password(); ok {
			e.password = password
		}
	}
	return e, nil
}
