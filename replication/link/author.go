package link

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Privileged reports whether an author is the node, an administrator, or a
// user with one of tags.
func Privileged(b *broker.Broker, author string, tags ...string) bool {
	var user meta.User
	b.View(func(s *meta.State) { user, _ = s.User(author) })
	return author == "" || slices.ContainsFunc(user.Tags, func(tag string) bool {
		return tag == "administrator" || slices.Contains(tags, tag)
	})
}

// CheckCertificates keeps the private keys that the node can read, its own
// among them, from an author who could log in elsewhere with them.
func CheckCertificates(b *broker.Broker, author string, uris []URI) error {
	namesCertificate := slices.ContainsFunc(uris, func(u URI) bool { return u.options.Has("certfile") })
	if namesCertificate && !Privileged(b, author) {
		return errors.New("names a certfile on this node, which only an administrator may do")
	}
	return nil
}
