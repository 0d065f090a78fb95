package config

import (
	"strings"
	"testing"
)

func TestSettingsForProxies(t *testing.T) {
	for _, test := range []struct{ file, key, want string }{
		{"proxy_protocol = true\ntrusted_proxies = 10.1.2.3/8, ::1 192.0.2.1", "trusted_proxies", "10.0.0.0/8,::1/128,192.0.2.1/32"},
		{"proxy_protocol = false\ntrusted_proxies = ::1", "proxy_protocol", "false"},
		{"management.path_prefix = /a/b.c/", "path_prefix", "/a/b.c"},
		{"path_prefix = apis", "path_prefix", "/apis"},
		{"path_prefix = /", "path_prefix", ""},
	} {
		if got := values(mustLoad(t, test.file))[test.key]; got != test.want {
			t.Errorf("%q: %s is %q, want %q", test.file, test.key, got, test.want)
		}
	}
	for file, want := range map[string]string{
		"trusted_proxies = ::1":             "needs proxy_protocol",
		"trusted_proxies = proxy.example":   "is not an address",
		"trusted_proxies = 10.0.0.0/33":     "is not an address",
		"trusted_proxies = ::ffff:10.0.0.1": "is not an address",
		"path_prefix = /a/../b":             "is not a path",
		"path_prefix = /a//b":               "is not a path",
		"path_prefix = /a%2Fb":              "is not a path",
		"path_prefix = /api/mq":             "would hide the broker's own /api",
		"management.path_prefx = /mq":       "the nearest is management.path_prefix",
	} {
		if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
