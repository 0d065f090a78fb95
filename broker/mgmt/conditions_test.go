package mgmt

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func (r *rig) putIf(header, path, body string) int {
	req := request("admin", "PUT /api/"+path, body)
	req.Header.Set(header, "*")
	return r.send(req).Code
}

func TestConditionalPutOnlyCreatesOrOnlyReplaces(t *testing.T) {
	r := newRig(t)
	r.define(user("app"))
	// A limit is judged by itself, though it is stored with the others.
	r.want(http.StatusNoContent, "PUT /api/user-limits/app/max-connections", `{"value":9}`)
	r.want(http.StatusNoContent, "PUT /api/vhost-limits/%2F/max-connections", `{"value":9}`)
	const policy = `{"pattern":"^N","apply-to":"queues","definition":{"max-length":1}}`
	for _, test := range []struct{ path, body string }{
		{"users/u", `{"tags":"N"}`},
		{"vhosts/v", `{"description":"N"}`},
		{"policies/%2F/p", policy},
		{"operator-policies/%2F/p", policy},
		{"global-parameters/g", `{"value":N}`},
		{"permissions/%2F/app", `{"configure":"N","write":"","read":""}`},
		{"topic-permissions/%2F/app", `{"exchange":"x","write":"N","read":""}`},
		{"user-limits/app/max-channels", `{"value":N}`},
		{"vhost-limits/%2F/max-queues", `{"value":N}`},
	} {
		for _, step := range []struct {
			header, value string
			applies       bool
		}{{"If-Match", "7001", false}, {"If-None-Match", "7002", true}, {"If-None-Match", "7003", false}, {"If-Match", "7004", true}} {
			code := r.putIf(step.header, test.path, strings.ReplaceAll(test.body, "N", step.value))
			stored := strings.Contains(r.want(http.StatusOK, "GET /api/definitions", ""), step.value)
			if stored != step.applies || (code == http.StatusPreconditionFailed) == step.applies {
				t.Errorf("%s with %s and %s: status %d, stored %v", test.path, step.header, step.value, code, stored)
			}
		}
		r.want(http.StatusNoContent, "DELETE /api/"+test.path, "")
	}
}

func TestOneOfManyConcurrentCreationsSucceeds(t *testing.T) {
	r := newRig(t)
	var created atomic.Int32
	var requests sync.WaitGroup
	for range 16 {
		requests.Go(func() {
			if r.putIf("If-None-Match", "policies/%2F/p", `{"pattern":"x","definition":{"max-length":1}}`) != http.StatusPreconditionFailed {
				created.Add(1)
			}
		})
	}
	requests.Wait()
	if created.Load() != 1 {
		t.Errorf("%d requests created the policy", created.Load())
	}
}
