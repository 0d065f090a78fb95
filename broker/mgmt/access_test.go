package mgmt

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// The users whom each level admits, by the tag that is also their name.
var admitted = map[string][]string{
	"anyone":        {"", "untagged", "management", "policymaker", "monitoring", "administrator"},
	"management":    {"management", "policymaker", "monitoring", "administrator"},
	"policymaker":   {"policymaker", "administrator"},
	"monitoring":    {"monitoring", "administrator"},
	"link watcher":  {"policymaker", "monitoring", "administrator"},
	"administrator": {"administrator"},
}

// expectedAccess has a line for each path, under /api unless it starts with a
// slash. V is the vhost and * any other name. A new route needs a line here.
var expectedAccess = map[string]string{
	"anyone": `
		POST,DELETE login
		GET version auth
		GET / /ui/*`,
	"management": `
		GET whoami overview cluster-name feature-flags deprecated-features deprecated-features/used vhosts aliveness-test/V
		GET health/checks/alarms health/checks/local-alarms health/checks/certificate-expiration/*/* health/checks/port-listener/*
		GET health/checks/protocol-listener/* health/checks/below-node-connection-limit health/checks/ready-to-serve-clients
		GET doctor audit health/checks/metadata-store/initialized health/checks/metadata-store/initialized/with-data
		GET health/checks/reached-target-cluster-size health/checks/quorum-queues-without-elected-leaders
		GET health/checks/quorum-queues-without-elected-leaders/all-vhosts health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/*
		GET health/checks/quorum-queues-without-elected-leaders/vhost/V health/checks/quorum-queues-without-elected-leaders/vhost/V/pattern/*
		GET health/checks/virtual-hosts health/checks/is-in-service health/checks/node-is-quorum-critical
		GET connections vhosts/V/connections connections/*/channels vhosts/V/channels channels channels/* consumers consumers/V
		GET,DELETE connections/* connections/username/*
		GET exchanges exchanges/V queues queues/detailed queues/V
		GET,PUT,DELETE exchanges/V/* queues/V/*
		DELETE queues/V/*/contents deleted-queues/V/*
		GET deleted-queues deleted-queues/V
		POST deleted-queues/V/*/undo
		GET queues/quorum/V/*/status sharded-queues sharded-queues/V
		GET,PUT,DELETE sharded-queues/V/*
		POST sharded-queues/V/*/resize
		POST exchanges/V/*/publish queues/V/*/get queues/V/*/moves
		GET queues/V/*/messages moves moves/V
		GET,DELETE moves/V/*
		GET queues/V/*/export
		POST messages messages/V messages/V/*
		GET bindings bindings/V queues/V/*/bindings exchanges/V/*/bindings/source exchanges/V/*/bindings/destination
		GET,POST bindings/V/e/*/q/* bindings/V/e/*/e/*
		GET,DELETE bindings/V/e/*/q/*/* bindings/V/e/*/e/*/*
		GET vhost-limits vhost-limits/V policies policies/V policies/V/* operator-policies operator-policies/V operator-policies/V/*`,
	"policymaker": `
		PUT,DELETE policies/V/*
		POST policies/V/*/preview
		GET policies/V/*/deletion-preview
		GET parameters parameters/* parameters/*/V global-parameters global-parameters/*
		GET,PUT,DELETE parameters/*/V/*
		DELETE shovels/vhost/V/* shovels/vhost/V/*/restart federation-links/vhost/V/*/*/restart`,
	"monitoring": `
		GET nodes nodes/* nodes/*/memory vhosts/V store store/scrub /metrics /metrics/per-object /metrics/detailed`,
	"link watcher": `
		GET shovels shovels/V shovels/vhost/V/* federation-links federation-links/V`,
	"administrator": `
		PUT cluster-name
		PUT,DELETE nodes/*/drain
		DELETE nodes/* queues/quorum/V/*/replicas/delete queues/quorum/replicas/on/*/shrink
		POST cluster/join cluster/recover rebalance/queues queues/quorum/V/*/replicas/add queues/quorum/replicas/on/*/grow
		PUT,DELETE vhosts/* vhost-limits/V/* user-limits/*/* operator-policies/V/* global-parameters/*
		GET users users/without-permissions user-limits user-limits/* permissions topic-permissions
		GET vhosts/V/permissions vhosts/V/topic-permissions users/*/permissions users/*/topic-permissions
		POST users/bulk-delete store/scrub backup
		GET,POST cluster/backup cluster/restore
		PUT cluster/restore/*
		GET,PUT,DELETE users/* permissions/V/* topic-permissions/V/*
		DELETE topic-permissions/V/*/*
		POST import-preview import-preview/V operator-policies/V/*/preview
		GET operator-policies/V/*/deletion-preview
		GET,POST definitions definitions/V all-configuration
		GET /debug/pprof/profile /debug/pprof/trace /debug/pprof/*`,
}

func expectedLevels() map[string]string {
	levels := map[string]string{}
	for level, lines := range expectedAccess {
		for line := range strings.Lines(strings.TrimSpace(lines)) {
			fields := strings.Fields(line)
			for method := range strings.SplitSeq(fields[0], ",") {
				for _, path := range fields[1:] {
					if path[0] != '/' {
						path = "/api/" + path
					}
					levels[method+" "+path] = level
				}
			}
		}
	}
	return levels
}

func TestEveryRouteEnforcesTagsAndVHosts(t *testing.T) {
	r, levels, variable := newRig(t), expectedLevels(), regexp.MustCompile(`\{.*?}`)
	r.define(meta.VHost{Name: "own"}, meta.VHost{Name: "other"})
	for _, name := range admitted["anyone"][1:] {
		r.define(user(name, name), allowed(name, "own"))
	}
	for i := range r.routes {
		route, reached := &r.routes[i], false
		route.handle = func(*call) (any, error) { reached = true; return noContent, nil }
		line := route.method + " /" + variable.ReplaceAllString(strings.ReplaceAll(strings.Join(route.segments, "/"), "{vhost}", "V"), "*")
		level, listed := levels[line]
		if delete(levels, line); !listed {
			t.Errorf("%s is missing from expectedAccess, or is routed twice", line)
			continue
		}
		for _, who := range admitted["anyone"] {
			for _, vhost := range []string{"own", "other"} {
				want := slices.Contains(admitted[level], who)
				watchesAll := who == "monitoring" && (level == "monitoring" || level == "link watcher")
				if vhost == "other" && strings.Contains(line, "/V") && who != "administrator" && !watchesAll {
					want = false
				}
				reached = false
				w := r.send(request(who, strings.NewReplacer("/V", "/"+vhost, "*", "x").Replace(line), ""))
				if reached != want || !want && w.Code != http.StatusUnauthorized {
					t.Errorf("%s as %q in vhost %s: status %d, reached %v, want %v", line, who, vhost, w.Code, reached, want)
				}
			}
		}
	}
	for line := range levels {
		t.Errorf("%s is expected but not routed", line)
	}
}

func TestPermissionPatternsBindHTTPToo(t *testing.T) {
	r := newRig(t)
	r.define(user("narrow", "administrator"), meta.Permission{User: "narrow", VHost: "/"}, durableQueue("/", "q"),
		meta.Exchange{VHost: "/", Name: "x", Type: "fanout"}, meta.Binding{VHost: "/", Source: "x", Destination: "q"})
	for _, line := range []string{
		"PUT /api/queues/%2F/new", "DELETE /api/queues/%2F/q", "DELETE /api/queues/%2F/q/contents", "POST /api/queues/%2F/q/get",
		"PUT /api/exchanges/%2F/new", "DELETE /api/exchanges/%2F/x", "POST /api/exchanges/%2F/x/publish",
		"POST /api/bindings/%2F/e/x/q/q", "DELETE /api/bindings/%2F/e/x/q/q/~", "POST /api/bindings/%2F/e/x/e/amq.topic",
	} {
		if w := r.send(request("narrow", line, `{"payload":"","ackmode":"ack_requeue_false"}`)); w.Code != http.StatusUnauthorized {
			t.Errorf("%s: %d %s", line, w.Code, w.Body)
		}
	}
}

func TestListsHideOtherVHosts(t *testing.T) {
	r := newRig(t)
	r.define(meta.VHost{Name: "hidden"}, durableQueue("hidden", "q"), user("maker", "policymaker"), allowed("maker", "/"),
		meta.Policy{VHost: "hidden", Name: "p", Definition: []byte(`{"max-length":1}`)},
		meta.Policy{VHost: "hidden", Name: "p", Operator: true, Definition: []byte(`{"max-length":1}`)},
		meta.Parameter{VHost: "hidden", Component: "vhost-limits", Name: "limits", Value: []byte(`{"max-queues":9}`)})
	for _, list := range []string{"vhosts", "queues", "exchanges", "bindings", "policies", "operator-policies", "parameters", "vhost-limits"} {
		line := "GET /api/" + list
		if w := r.send(request("maker", line, "")); w.Code != http.StatusOK || strings.Contains(w.Body.String(), "hidden") {
			t.Errorf("%s: %d %s", line, w.Code, w.Body)
		}
		if all := r.want(http.StatusOK, line, ""); !strings.Contains(all, "hidden") {
			t.Errorf("%s as an administrator: %s", line, all)
		}
	}
	if w := r.send(request("maker", "PUT /api/parameters/vhost-limits/%2F/limits", `{"value":{}}`)); w.Code != http.StatusUnauthorized {
		t.Errorf("a policymaker set a vhost's limits: %d", w.Code)
	}
}

func TestLoginCookie(t *testing.T) {
	r := newRig(t)
	r.define(user("ann", "management"), user("app"))
	logIn := func(name, password string) *httptest.ResponseRecorder {
		return r.send(request("", "POST /api/login", `{"username":"`+name+`","password":"`+password+`"}`))
	}
	for name, password := range map[string]string{"ann": "wrong", "app": "secret", "nobody": "secret"} {
		if w := logIn(name, password); w.Code != http.StatusUnauthorized || w.Header().Get("Set-Cookie") != "" {
			t.Errorf("%s logged in: %d", name, w.Code)
		}
	}
	var cookie *http.Cookie
	with := func(line string) int {
		req := request("", line, "")
		req.AddCookie(cookie)
		return r.send(req).Code
	}
	for name, end := range map[string]func(){
		"logging out":    func() { with("DELETE /api/login") },
		"a new password": func() { r.want(204, "PUT /api/users/ann", `{"password":"other"}`) },
		"losing the tag": func() { r.want(204, "PUT /api/users/ann", `{"tags":""}`) },
		"deletion":       func() { r.want(204, "DELETE /api/users/ann", "") },
	} {
		r.define(user("ann", "management"))
		var err error
		cookie, err = http.ParseSetCookie(logIn("ann", "secret").Header().Get("Set-Cookie"))
		if r.ok(err); !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || with("GET /api/whoami") != http.StatusOK {
			t.Fatalf("the cookie is %v", cookie)
		}
		if end(); with("GET /api/whoami") != http.StatusUnauthorized {
			t.Errorf("the login outlived %s", name)
		}
	}
}

func TestCrossSiteChangesAreRefused(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		header, value string
		want          int
	}{{"Sec-Fetch-Site", "cross-site", 403}, {"Sec-Fetch-Site", "same-site", 403}, {"Origin", "http://other.test", 403}, {"Sec-Fetch-Site", "same-origin", 201}} {
		req := request("admin", "PUT /api/queues/%2F/q", "")
		req.Header.Set(c.header, c.value)
		if w := r.send(req); w.Code != c.want {
			t.Errorf("%s %s: got %d, want %d", c.header, c.value, w.Code, c.want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestBodiesAreBounded(t *testing.T) {
	r := newRig(t)
	for line, length := range map[string]int64{
		"PUT /api/queues/%2F/q": -1, "POST /api/login": -1, "PUT /api/users/u": 1<<20 + 1,
		"POST /api/exchanges/%2F/amq.direct/publish": 24 << 20, "POST /api/definitions": 64<<20 + 1,
	} {
		method, target, _ := strings.Cut(line, " ")
		req := httptest.NewRequest(method, target, endless{})
		req.SetBasicAuth("admin", "secret")
		req.ContentLength = length
		if w := r.send(req); w.Code != http.StatusRequestEntityTooLarge {
			t.Errorf("%s: %d %s", line, w.Code, w.Body)
		}
	}
}
