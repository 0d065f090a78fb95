package access

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (u *Users) put(o meta.Object)    { u.Prepare(meta.Change{Object: o})() }
func (u *Users) delete(o meta.Object) { u.Prepare(meta.Change{Object: o, Deleted: true})() }

func userWith(name, secret string, tags ...string) meta.User {
	return meta.User{Name: name, PasswordHash: password.Hash(secret), Tags: tags}
}

// tokens is a Source that knows a Principal by each secret.
type tokens map[string]Principal

func (t tokens) Authenticate(c Credentials) (Principal, error) {
	if p, known := t[c.Secret]; known {
		return p, nil
	}
	return Principal{}, errors.New("no such token")
}

func TestSourcesAreAskedInOrderAfterTheBuiltInUsers(t *testing.T) {
	users := new(Users)
	users.put(userWith("ann", "secret"))
	users.put(userWith("guest", "guest"))
	users.put(meta.User{Name: "certified"})
	a := Authenticator{Users: users, LoopbackUsers: []string{"guest", "local"}, Sources: []Source{
		tokens{"secret": {Name: "first"}, "both": {Name: "first"}},
		tokens{
			"both": {Name: "second"}, "later": {Name: "second"}, "local": {Name: "local"},
			"taken": {Name: "ann"}, "nameless": {}, "trusted": Trusted(),
			"old": {Name: "late", Expires: time.Unix(1, 0)},
		},
	}}
	for _, c := range []struct {
		credentials Credentials
		want        string // the principal's name, or the error
	}{
		{Credentials{Name: "ann", Secret: "secret"}, "ann"},
		{Credentials{Name: "ann", Secret: "wrong"}, "user 'ann' gave invalid credentials; no such token; no such token"},
		{Credentials{Name: "certified"}, "user 'certified' gave invalid credentials; no such token; no such token"},
		{Credentials{Name: "certified", Verified: true}, "certified"},
		{Credentials{Name: "nobody", Verified: true}, "user 'nobody' does not exist; no such token; no such token"},
		{Credentials{Secret: "both"}, "first"},
		{Credentials{Secret: "later"}, "second"},
		{Credentials{Name: "guest", Secret: "guest", Loopback: true}, "guest"},
		{Credentials{Name: "guest", Secret: "guest"}, "user 'guest' can only connect via localhost"},
		{Credentials{Secret: "local"}, "user 'local' can only connect via localhost"},
		{Credentials{Secret: "taken"}, "the name 'ann' is reserved for the built-in users"},
		{Credentials{Secret: "nameless"}, "the name '' is reserved for the built-in users"},
		{Credentials{Secret: "trusted"}, "the name '' is reserved for the built-in users"},
		{Credentials{Secret: "old"}, "the credentials of user 'late' have expired"},
	} {
		p, err := a.Authenticate(c.credentials)
		got := p.Name
		if err != nil {
			got += err.Error()
		}
		if got != c.want {
			t.Errorf("%+v: got %q, want %q", c.credentials, got, c.want)
		}
	}
}

func TestAKeptLoginEndsWithItsPassword(t *testing.T) {
	ann := userWith("ann", "secret")
	a := Authenticator{Users: new(Users)}
	a.Users.put(ann)
	p, err := a.Authenticate(Credentials{Name: "ann", Secret: "secret"})
	if err != nil {
		t.Fatal(err)
	}
	ann.Tags = []string{"monitoring"}
	a.Users.put(ann)
	if err := a.Recheck(p, false); err != nil {
		t.Errorf("after a change of tags: %v", err)
	}
	a.Users.put(userWith("ann", "another"))
	if a.Recheck(p, false) == nil {
		t.Error("the login outlasted its password")
	}
	a.Users.delete(ann)
	if a.Recheck(p, false) == nil {
		t.Error("the login outlasted its user")
	}
}

func TestABuiltInPrincipalSeesChangesAtOnce(t *testing.T) {
	users := new(Users)
	users.put(userWith("ann", "secret"))
	p := users.Principal("ann")
	if p.MayEnter("/") || p.May(Read, "/", "q") || p.MayImpersonate() {
		t.Error("a new user has rights")
	}

	permission := meta.Permission{User: "ann", VHost: "/", Configure: "", Write: "^out", Read: ".*"}
	users.put(permission)
	users.put(userWith("ann", "secret", "impersonator"))
	if !p.MayEnter("/") || !p.May(Read, "/", "q") || !p.May(Write, "/", "outbox") || !p.MayImpersonate() {
		t.Error("what was granted is refused")
	}
	if p.MayEnter("other") || p.May(Configure, "/", "q") || p.May(Write, "/", "inbox") {
		t.Error("what was not granted is allowed")
	}

	users.delete(permission)
	if p.MayEnter("/") || p.May(Read, "/", "q") {
		t.Error("a deleted permission still counts")
	}
}

func TestTopicRulesLimitKeysOnlyWhereTheyAreSet(t *testing.T) {
	users := new(Users)
	p := users.Principal("a.b")
	permission := meta.TopicPermission{User: "a.b", VHost: "/", Exchange: "events", Write: "^{username}$", Read: ".*"}
	users.put(permission)
	if rule := p.TopicRule(Write, "/", "events"); rule == nil || !rule.Allows("a.b") || rule.Allows("aXb") {
		t.Errorf("the rule is %+v", rule)
	}
	if p.TopicRule(Read, "/", "events") != nil || p.TopicRule(Write, "/", "other") != nil {
		t.Error("keys are limited where no rule says so")
	}
	if p.MayEnter("/") {
		t.Error("a topic permission opens the vhost")
	}
	users.delete(permission)
	if p.TopicRule(Write, "/", "events") != nil {
		t.Error("a deleted rule still counts")
	}
}

func TestRolesFollowTags(t *testing.T) {
	for tag, want := range map[string]string{
		"administrator": "management policymaker monitoring administrator",
		"monitoring":    "management monitoring",
		"policymaker":   "management policymaker",
		"management":    "management",
		"impersonator":  "",
	} {
		users := new(Users)
		users.put(userWith("ann", "", tag))
		p := users.Principal("ann")
		var got []string
		for _, role := range []Role{Management, Policymaker, Monitoring, Administrator} {
			if p.Is(role) {
				got = append(got, string(role))
			}
		}
		if strings.Join(got, " ") != want || p.MayImpersonate() != (tag == "impersonator") {
			t.Errorf("%s has the roles %v, and impersonates: %t", tag, got, p.MayImpersonate())
		}
	}
}

func TestTheNodeMayDoAnythingAndTheZeroPrincipalNothing(t *testing.T) {
	for want, p := range map[bool]Principal{true: Trusted(), false: {}} {
		for i, got := range []bool{p.MayEnter("/"), p.May(Configure, "/", "q"), p.MayImpersonate(), p.Is(Administrator)} {
			if got != want {
				t.Errorf("%+v: check %d gives %t", p, i, got)
			}
		}
	}
}

func TestChecksAllocateNothing(t *testing.T) {
	users := new(Users)
	users.put(userWith("ann", "", "impersonator"))
	users.put(meta.Permission{User: "ann", VHost: "/", Write: ".*"})
	p := users.Principal("ann")
	allocations := testing.AllocsPerRun(100, func() {
		if !p.May(Write, "/", "x") || !p.MayImpersonate() || p.TopicRule(Write, "/", "x") != nil {
			t.Fatal("what was granted is refused")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
