package config

import (
	"reflect"
	"strings"
	"testing"
)

const withSecret = "\ncluster_secret_file = s\n"

func TestPeersFollowFromTheNameAndTheSize(t *testing.T) {
	for file, want := range map[string]string{
		"node_name = mq-1\ncluster_dns = d.example\ncluster_size = 2":                      "mq-0=mq-0.d.example:25672,mq-1=mq-1.d.example:25672",
		"node_name = a@mq-7-0\ncluster_dns = d.\ncluster_size = 1\ncluster_listen = ::1:9": "a@mq-7-0=mq-7-0.d.:9",

		"node_name = mq-0\ncluster_formation.dns.hostname = d\ncluster_formation.target_cluster_size_hint = 1": "mq-0=mq-0.d:25672",
		"node_name = mq-0\ncluster_formation.k8s.hostname_suffix = .d\ncluster_size = 1":                       "mq-0=mq-0.d:25672",
	} {
		c := mustLoad(t, file+withSecret)
		if got := marshal(c.ClusterPeers); got != want || len(c.Unused) > 0 {
			t.Errorf("%q: the peers are %s, want %s; unused: %q", file, got, want, c.Unused)
		}
		if again := mustLoad(t, c.String()); !reflect.DeepEqual(values(again), values(c)) {
			t.Errorf("this listing does not load as it was:\n%s", c)
		}
	}
}

func TestDiscoveryThatCouldFoundASecondClusterIsRefused(t *testing.T) {
	const three = "\ncluster_dns = d\ncluster_size = 3" + withSecret
	for file, want := range map[string]string{
		"node_name = mq-3" + three:                            "test.conf:3: a cluster-size of 3 leaves out this node, mq-3",
		"node_name = mq" + three:                              "ends in the node's number",
		"node_name = mq-01" + three:                           "ends in the node's number",
		"node_name = mq-0\ncluster_peers = mq-0=h:1" + three:  "not both",
		"node_name = mq-0\ncluster_listen = 0" + three:        "one fixed port",
		"node_name = mq-0\nsync = never" + three:              "sync never",
		"cluster_dns = d" + withSecret:                        "needs cluster-size",
		"cluster_formation.dns.hostname = d" + withSecret:     "needs cluster-size",
		"cluster_formation.dns.hostname = d/e" + withSecret:   "need cluster-peers or cluster-dns",
		"cluster_size = 3":                                    "needs cluster-dns",
		"cluster_dns = d:1":                                   "is not a domain",
		"node_name = mq-0\ncluster_dns = d\ncluster_size = 3": "needs a cluster-secret-file",
	} {
		if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestFilesThatTheFirstReleaseTookMeanTheSame(t *testing.T) {
	const (
		discovery = "cluster_formation.dns.hostname = d\ncluster_formation.target_cluster_size_hint = 3\n"
		member    = "node_name = n\ncluster_peers = n=h:1" + withSecret
	)
	for _, test := range []struct{ keys, rest, warning string }{
		{discovery, "", "cluster_formation.dns.hostname: without cluster_secret_file"},
		{discovery, member, "target_cluster_size_hint: cluster_peers names the nodes"},
		{"cluster_formation.target_cluster_size_hint = many\n", "", "is not a whole number"},
		{"cluster_formation.dns.hostname = $(UNSET)\n", "", "UNSET"},
		{"cluster_formation.dns.hostnam = d\n", "", "cluster_formation.dns.hostnam"},
		{"management.path_prefix = /api\n", "", "would hide"},
	} {
		c := mustLoad(t, test.keys+test.rest)
		if !reflect.DeepEqual(values(c), values(mustLoad(t, test.rest))) {
			t.Errorf("%q changed the settings:\n%s", test.keys, c)
		}
		if warnings := strings.Join(append(c.Unused, c.Ignored...), "\n"); !strings.Contains(warnings, test.warning) {
			t.Errorf("%q: the warnings are %q, want %q", test.keys, warnings, test.warning)
		}
	}
}
