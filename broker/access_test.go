package broker

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// issuer is a Source with one token. Its bearer may write to amq.topic for an
// hour, with keys that start with its name, over one connection.
type issuer struct{}

func (i issuer) Authenticate(c access.Credentials) (access.Principal, error) {
	if c.Secret != "token" {
		return access.Principal{}, errors.New("bad token")
	}
	return access.Principal{Name: "app", Expires: time.Now().Add(time.Hour), Grants: i}, nil
}

func (issuer) Tags() []string         { return nil }
func (issuer) Limits() map[string]int { return map[string]int{maxConnectionsLimit: 1} }

func (issuer) Names(vhost string) *access.Rules {
	if vhost != "/" {
		return nil
	}
	return access.NameRules(meta.Permission{Write: `^amq\.topic$`})
}

func (issuer) Topics(_, _ string) *access.Rules {
	return access.TopicRules(meta.TopicPermission{User: "app", Write: "^{username}"})
}

// evictions is a Client that passes on why it is evicted.
type evictions chan string

func (e evictions) Evict(reason string) { e <- reason }
func (e evictions) Info() ClientInfo    { return ClientInfo{} }

func (r *rig) bearer() access.Principal {
	p, err := r.Authenticate(access.Credentials{Secret: "token"})
	r.ok(err)
	return p
}

func wantError(t *testing.T, err error, kind Kind, text string) {
	t.Helper()
	if KindOf(err) != kind || err.Error() != text {
		t.Errorf("got %v of kind %d, want %q of kind %d", err, KindOf(err), text, kind)
	}
}

func TestASessionHasTheRightsThatItsSourceGave(t *testing.T) {
	r := newRig(t, Config{Sources: []access.Source{issuer{}}})
	r.put(meta.VHost{Name: "other"})
	_, err := r.Authenticate(access.Credentials{Name: "app", Secret: "forged"})
	wantError(t, err, Refused, "user 'app' gave invalid credentials; bad token")
	_, err = r.ConnectAs(r.bearer(), "other", nil)
	wantError(t, err, NotAllowed, "access to vhost 'other' refused for user 'app'")

	s, err := r.ConnectAs(r.bearer(), "/", make(evictions, 1))
	r.ok(err)
	defer s.Close()
	_, err = r.ConnectAs(r.bearer(), "/", make(evictions, 1))
	wantError(t, err, NotAllowed, "connection refused for user 'app': user connection limit (1) is reached")

	p := s.NewPublisher(nil, nil)
	r.ok(publish(p, "amq.topic", "app.started", wire.Properties{}))
	wantError(t, publish(p, "amq.topic", "bank", wire.Properties{}), Refused,
		"write access to topic 'bank' in exchange 'amq.topic' in vhost '/' refused for user 'app'")
	wantError(t, publish(p, "", "q", wire.Properties{}), Refused,
		"write access to exchange 'amq.default' in vhost '/' refused for user 'app'")
	wantError(t, publish(p, "amq.topic", "app", wire.Properties{Flags: wire.FlagUserID, UserID: []byte("ann")}), Invalid,
		"user_id property set to 'ann' but authenticated user was 'app'")
}

func TestASessionIsEvictedWhenItsPrincipalExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Sources: []access.Source{issuer{}}})
		start := time.Now()
		p := r.bearer()
		closed := make(evictions, 1)
		s, err := r.ConnectAs(p, "/", closed)
		r.ok(err)
		s.Close()
		open := make(evictions, 1)
		_, err = r.ConnectAs(p, "/", open)
		r.ok(err)

		// A built-in user of the same name is someone else.
		r.put(meta.User{Name: "app"})
		r.remove(meta.User{Name: "app"})

		const expired = "the credentials of user 'app' have expired"
		if reason := <-open; reason != expired || time.Since(start) != time.Hour {
			t.Errorf("evicted after %v: %s", time.Since(start), reason)
		}
		synctest.Wait()
		if len(closed) > 0 {
			t.Error("a closed session was evicted")
		}
		_, err = r.ConnectAs(p, "/", nil)
		wantError(t, err, NotAllowed, expired)
		wantError(t, r.Reauthenticate(p, true), Refused, expired)
	})
}

func TestAPublisherLosesARevokedRightAtOnce(t *testing.T) {
	r := newRig(t, Config{})
	r.put(meta.User{Name: "ann"}, meta.Permission{User: "ann", VHost: "/", Write: ".*"})
	s, err := r.Connect("ann", "/", nil)
	r.ok(err)
	p := s.NewPublisher(nil, nil)
	r.ok(publish(p, "amq.direct", "k", wire.Properties{}))
	r.put(meta.Permission{User: "ann", VHost: "/"})
	wantError(t, publish(p, "amq.direct", "k", wire.Properties{}), Refused,
		"write access to exchange 'amq.direct' in vhost '/' refused for user 'ann'")
}

func TestPermissionsGoWithTheirVHostOrUser(t *testing.T) {
	for _, o := range []meta.Object{meta.VHost{Name: "/"}, meta.User{Name: "ann"}} {
		r := newRig(t, Config{})
		r.put(meta.User{Name: "ann"}, meta.Permission{User: "ann", VHost: "/", Write: ".*"})
		r.remove(o)
		r.put(o)
		_, err := r.Connect("ann", "/", nil)
		wantError(t, err, NotAllowed, "access to vhost '/' refused for user 'ann'")
	}
}
