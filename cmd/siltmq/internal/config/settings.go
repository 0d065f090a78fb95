package config

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/msgstore"
)

// setting is one row of the table.
type setting struct {
	// flag also gives the names of the key and the variable.
	flag string
	value
	help string
	// aliases are RabbitMQ's keys for it.
	aliases []alias
}

func row(flag string, v value, help string, aliases ...alias) setting {
	return setting{flag: flag, value: v, help: help, aliases: aliases}
}

func (s setting) key() string { return strings.ReplaceAll(s.flag, "-", "_") }

func (s setting) variable() string { return "SILTMQ_" + strings.ToUpper(s.key()) }

// fallbackVariable replaces the default, so unlike variable it gives way to the file.
func (s setting) fallbackVariable() string { return "SILTMQ_FALLBACK_" + strings.ToUpper(s.key()) }

type section struct {
	title    string
	settings []setting
}

const (
	year     = 365 * 24 * time.Hour
	petabyte = 1e15
	// largestMessage leaves room in the largest segment for properties and targets.
	largestMessage = 200 << 20
)

// sections returns the table, bound to c's fields.
func (c *Config) sections() []section {
	return []section{
		{"Node", []setting{
			row("data-dir", name("directory", &c.DataDir), "where messages and definitions are kept"),
			row("node-name", shortName(&c.NodeName), "name of this node"),
			row("cluster-name", shortName(&c.ClusterName), "name by which clients and other brokers know this one; if unset, one is made up and kept"),
			row("load-definitions", text("file", &c.DefinitionsFile), "definitions to import at every start",
				same("management.load_definitions"), same("definitions.local.path")),
			row("log-level", logLevel(&c.LogLevel), "debug, info, warn or error",
				same("log.console.level"), weak(same("log.file.level")), weak(same("log.default.level"))),
			row("log-format", choice("format", &c.LogFormat, LogText, LogJSON), "text or json",
				renaming("log.console.formatter", "plaintext", LogText), weak(renaming("log.file.formatter", "plaintext", LogText))),
		}},
		{"Listeners", []setting{
			row("amqp-listen", addresses(&c.AMQPListen), "for AMQP clients", same("listeners.tcp"), item("listeners.tcp.NAME")),
			row("amqps-listen", addresses(&c.AMQPSListen), "for AMQP clients over TLS", same("listeners.ssl"), item("listeners.ssl.NAME")),
			row("http-listen", address(&c.HTTPListen), "for the HTTP API and the web UI",
				host("management.tcp.ip", "15672"), port("management.tcp.port"), host("management.listener.ip", "15672"), port("management.listener.port")),
			row("https-listen", address(&c.HTTPSListen), "for the HTTP API and the web UI over TLS",
				host("management.ssl.ip", "15671"), port("management.ssl.port")),
			row("metrics-listen", address(&c.MetricsListen), "for metrics without login",
				host("prometheus.tcp.ip", "15692"), port("prometheus.tcp.port")),
			row("path-prefix", pathPrefix(&c.PathPrefix), "a path such as /mq, under which the HTTP API and the web UI are served too", lenient(same("management.path_prefix"))),
			row("proxy-protocol", boolean(&c.ProxyProtocol), "take clients' addresses from PROXY headers, on all listeners for AMQP and HTTP", same("proxy_protocol")),
			row("trusted-proxies", networks(&c.TrustedProxies), "addresses, or networks such as 10.0.0.0/24, whose PROXY headers are believed"),
		}},
		{"Cluster", []setting{
			row("cluster-peers", textual("list", &c.ClusterPeers), "NAME=HOST:PORT of this node and others, with commas in between; unset, the node runs alone"),
			row("cluster-dns", domain(&c.ClusterDNS), "in place of cluster-peers: the domain, such as a headless Service's, in which nodes NAME-0, NAME-1 and so on are looked up",
				lenient(same("cluster_formation.dns.hostname")), lenient(same("cluster_formation.k8s.hostname_suffix"))),
			row("cluster-size", integer(&c.ClusterSize, 0, maxClusterSize), "with cluster-dns, how many nodes there are", lenient(same("cluster_formation.target_cluster_size_hint"))),
			row("cluster-listen", address(&c.ClusterListen), "for the other nodes, if not this node's entry in cluster-peers, or port 25672 with cluster-dns"),
			row("cluster-secret-file", text("file", &c.ClusterSecretFile), "holds the random secret, of 16 bytes or more, that all nodes share"),
			row("cluster-accepted-secret-file", text("file", &c.ClusterAcceptedSecretFile), "holds a second secret that other nodes may prove while the secret is being changed; it may be empty"),
		}},
		{"TLS for AMQP", c.TLS.settings("tls", "ssl_options", "")},
		{"TLS for HTTP", c.HTTPS.settings("https", "management.ssl", "; if unset, the one for AMQP")},
		{"Access", []setting{
			row("auth-mechanisms", choices(&c.AuthMechanisms, Plain, AMQPlain, External), "ways to log in, of PLAIN, AMQPLAIN and EXTERNAL", item("auth_mechanisms.NAME")),
			row("loopback-users", names(&c.LoopbackUsers), "users who may log in only from this machine, or none", member("loopback_users.NAME", true)),
			row("event-vhost", text("name", &c.EventVHost), "has amq.rabbitmq.event, which tells of all vhosts; if unset, default-vhost; none turns it off",
				lenient(same("event_exchange.vhost"))),
		}},
		{"First start", []setting{
			row("default-vhost", shortName(&c.Seed.VHost), "the first vhost"),
			row("default-queue-type", choice("type", &c.Seed.QueueType, broker.ClassicType, "quorum", "stream"), "the first vhost's type for queues that name none; one that the node lacks means classic"),
			row("default-user", shortName(&c.Seed.User), "the first user"),
			row("default-pass", password(&c.Seed.Password), "the first user's password"),
			row("default-user-tags", names(&c.Seed.Tags), "the first user's tags, or none", member("default_user_tags.NAME", false)),
			row("default-configure", permission(&c.Seed.Configure), "what the first user may configure", same("default_permissions.configure")),
			row("default-write", permission(&c.Seed.Write), "what the first user may write to", same("default_permissions.write")),
			row("default-read", permission(&c.Seed.Read), "what the first user may read from", same("default_permissions.read")),
		}},
		{"Limits", []setting{
			row("max-message-size", size(&c.MaxMessageSize, 1, largestMessage), "largest message body, at most 200MiB"),
			row("max-connections", limit(&c.MaxConnections), "most connections on the node", same("connection_max")),
			row("max-channels", limit(&c.MaxChannels), "most channels on the node", same("channel_max_per_node")),
			row("channel-max", integer(&c.ChannelMax, 1, math.MaxUint16), "most channels on one connection", renaming("channel_max", "0", "65535")),
			row("frame-max", size(&c.FrameMax, wire.FrameMinSize, 16<<20), "largest frame"),
			row("heartbeat", duration(&c.Heartbeat, "s", time.Second, math.MaxUint16*time.Second, true), "heartbeat timeout proposed to clients, or 0 for none"),
			row("handshake-timeout", duration(&c.HandshakeTimeout, "ms", time.Millisecond, time.Hour, false), "time for a client to finish TLS, log in and open its vhost"),
			row("consumer-timeout", duration(&c.ConsumerTimeout, "ms", time.Millisecond, 100*year, true), "time for a consumer to acknowledge a delivery, or 0 for ever"),
			row("memory-high-watermark", watermark(&c.MemoryLimit), "memory use, as a size or a share of all memory, over which publishers are blocked",
				absolute("vm_memory_high_watermark.absolute"), weak(relative("vm_memory_high_watermark.relative"))),
			row("total-memory", size(&c.TotalMemory, 0, petabyte), "what shares of memory refer to; 0 is the machine's or the cgroup's, whichever is less",
				same("total_memory_available_override_value")),
			row("disk-free-limit", textual("amount", &c.DiskFreeLimit), "free space beyond two segments, as a size or a share of all memory, under which publishers are blocked",
				absolute("disk_free_limit.absolute"), weak(relative("disk_free_limit.relative"))),
		}},
		{"Storage", []setting{
			row("sync", choice("mode", &c.Sync, SyncAlways, SyncNever), "always confirms only what is on disk, never does not wait for it"),
			row("segment-size", size(&c.SegmentSize, msgstore.MinSegmentSize, msgstore.MaxSegmentSize), "size of new segments, from 4KiB to 256MiB"),
			row("gc-threshold", share(&c.GCThreshold, 0.9), "live share under which a segment is compacted, at most 0.9"),
			row("spare-segments", integer(&c.SpareSegments, 0, 16), "segment files kept ready to be written over"),
			row("gc-rate", size(&c.GCRate, 1, petabyte), "what compaction may copy each second"),
			row("compression", textual("method", &c.Compression), "for cold segments: none, s2 or zstd"),
			row("cold-after", duration(&c.ColdAfter, "s", time.Nanosecond, year, false), "how long a segment stays unchanged before it is compressed"),
			row("scrub-interval", duration(&c.ScrubInterval, "s", time.Millisecond, year, true), "rest between two background checks of all stored messages, or 0 for none"),
			row("scrub-rate", size(&c.ScrubRate, 1<<10, petabyte), "what such a check may read each second"),
		}},
	}
}

func (t *TLS) settings(ours, theirs, fallback string) []setting {
	return []setting{
		row(ours+"-cert", text("file", &t.CertFile), "the server's certificate chain in PEM"+fallback, same(theirs+".certfile")),
		row(ours+"-key", text("file", &t.KeyFile), "the certificate's unencrypted key in PEM"+fallback, same(theirs+".keyfile")),
		row(ours+"-ca", text("file", &t.CAFile), "authorities that sign client certificates, in PEM"+fallback, same(theirs+".cacertfile")),
		row(ours+"-verify", choice("mode", &t.Verify, VerifyNone, VerifyPeer), "verify_peer asks clients for a certificate, verify_none does not", same(theirs+".verify")),
		row(ours+"-require-cert", boolean(&t.RequireCert), "with verify_peer, refuse clients that have no certificate", same(theirs+".fail_if_no_peer_cert")),
		row(ours+"-depth", integer(&t.Depth, 0, 255), "most intermediate certificates in a client's chain", same(theirs+".depth")),
		row(ours+"-versions", choices(&t.Versions, TLS12, TLS13), "versions to accept, of tlsv1.2 and tlsv1.3", item(theirs+".versions.NAME")),
	}
}

func (c *Config) settings() (all []setting) {
	for _, s := range c.sections() {
		all = append(all, s.settings...)
	}
	return all
}

// keys returns all that set s in a file. An alias comes first, as it may
// spell the setting's own key.
func (s setting) keys() []alias { return append(slices.Clip(s.aliases), same(s.key())) }
