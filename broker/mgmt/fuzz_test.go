package mgmt

import (
	"net/http"
	"testing"
)

// FuzzDefinitions checks that a malformed file changes nothing, and that whatever
// was imported can be exported and read again. No link runs in the rig.
func FuzzDefinitions(f *testing.F) {
	f.Add(`{"rabbit_version":"3.13.0","vhosts":[{"name":"v","metadata":{"tags":["a"]}}],
"users":[{"name":"u","password":"p","tags":"management"}],
"permissions":[{"user":"u","vhost":"v","configure":".*","write":"^a","read":""}],
"topic_permissions":[{"user":"u","vhost":"v","exchange":"x","write":".*","read":".*"}]}`)
	f.Add(`{"queues":[{"name":"q","vhost":"/","durable":true,"auto_delete":false,"arguments":{"x-message-ttl":5,"n":[1.5,{"a":null}]}}],
"exchanges":[{"name":"x","vhost":"/","type":"headers","durable":"true","internal":false,"arguments":{}}],
"bindings":[{"source":"x","vhost":"/","destination":"q","destination_type":"queue","routing_key":"#","arguments":{"x-match":"any"}}]}`)
	f.Add(`{"policies":[{"vhost":"/","name":"p","pattern":"^q","apply-to":"queues","priority":1,"definition":{"max-length":3}}],
"parameters":[{"vhost":"/","component":"vhost-limits","name":"limits","value":{"max-queues":5}}],
"global_parameters":[{"name":"g","value":[1]}]}`)
	f.Add("\xff\xfe{\x00}\x00")
	// Most files are malformed. Since those change nothing, they can share a broker.
	shared := newRig(f)
	before := shared.want(http.StatusOK, "GET /api/definitions", "")
	f.Fuzz(func(t *testing.T, content string) {
		file := DefinitionsFile{"file", []byte(content)}
		if newImport(shared.broker).Read(file.Content) != nil {
			r := &rig{t, shared.Server}
			err := Import(r.broker, r.log, file)
			if after := r.want(http.StatusOK, "GET /api/definitions", ""); err == nil || after != before {
				t.Fatalf("%v left %s", err, after)
			}
			return
		}
		r := newRig(t)
		r.ok(Import(r.broker, r.log, file))
		r.wantImportableExport()
	})
}

func (r *rig) wantImportableExport() {
	r.Helper()
	r.define(user("admin", "administrator")) // it may have been replaced
	r.ok(newImport(r.broker).Read([]byte(r.want(http.StatusOK, "GET /api/definitions", ""))))
}
