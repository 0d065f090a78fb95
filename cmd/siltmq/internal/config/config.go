// Package config holds a node's settings. One table names them, and the flags,
// the SILTMQ_* variables, the keys of the file, "siltmq config check" and the
// reference page all derive from it.
//
// No error or listing from this package holds a password. It starts no
// goroutine and takes no lock.
package config

import (
	"cmp"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/amqp"
	"github.com/siltmq/siltmq/internal/storage/scrub"
	"github.com/siltmq/siltmq/msgstore"
)

// Config is all that can be set about a node.
type Config struct {
	DataDir  string
	NodeName string
	// ClusterName replaces the stored name, unless it is empty.
	ClusterName string
	// DefinitionsFile is imported at every start.
	DefinitionsFile string
	LogLevel        slog.Level
	LogFormat       string

	// An empty address means no such listener: "off" is read as empty.
	AMQPListen, AMQPSListen                Addresses
	HTTPListen, HTTPSListen, MetricsListen string
	// Load fills the files that HTTPS leaves out from TLS.
	TLS, HTTPS TLS
	// PathPrefix is empty, or begins with a slash and does not end with one.
	PathPrefix     string
	ProxyProtocol  bool
	TrustedProxies []netip.Prefix

	// Load fills ClusterPeers from ClusterDNS and ClusterSize, if those are set.
	ClusterPeers                     Peers
	ClusterDNS                       string
	ClusterSize                      int
	ClusterListen, ClusterSecretFile string
	ClusterAcceptedSecretFile        string

	AuthMechanisms []string
	LoopbackUsers  []string
	// EventVHost is read through EventExchangeVHost.
	EventVHost string
	Seed       Seed

	MaxMessageSize Size
	// Zero means no limit in these four.
	MaxConnections, MaxChannels int
	Heartbeat, ConsumerTimeout  time.Duration
	ChannelMax                  int
	FrameMax                    Size
	HandshakeTimeout            time.Duration
	MemoryLimit                 Amount
	// TotalMemory replaces what the node finds out by itself, unless it is zero.
	TotalMemory Size
	// DiskFreeLimit is the free space, beyond the store's reserve, under which
	// publishers are blocked.
	DiskFreeLimit Amount

	Sync          SyncMode
	SegmentSize   Size
	GCThreshold   float64
	GCRate        Size
	SpareSegments int
	Compression   msgstore.Compression
	ColdAfter     time.Duration
	ScrubInterval time.Duration
	ScrubRate     Size

	// Shovels holds the file's shovels.NAME keys by name.
	Shovels map[string]Term
	// Ignored lists the file's RabbitMQ keys that have no meaning here.
	Ignored []string
	// Unused says which of the file's RabbitMQ keys could have an effect but have none, and why.
	Unused []string
	// Overriding lists the variables that change what the file sets.
	Overriding []string
	// hidden names the settings that took a secret from another key.
	hidden map[string]bool
	// origins says, by name, where each setting that is not a default came from.
	origins map[string]string
	// lenientKeys has the file's lenient keys by their origin.
	lenientKeys map[string]string
}

// TLS describes one TLS server.
type TLS struct {
	CertFile, KeyFile, CAFile string
	// Verify is VerifyNone or VerifyPeer. RequireCert and Depth apply to the latter.
	Verify      string
	RequireCert bool
	Depth       int
	Versions    []string
}

// Seed is what a node without users and vhosts starts with.
type Seed struct {
	VHost, User, Password  string
	Tags                   []string
	Configure, Write, Read string
	QueueType              string
	// WrittenUser and WrittenPassword are as the file has them, with any placeholders.
	WrittenUser, WrittenPassword string
}

// Term is an Erlang term as the file has it, and may hold passwords.
type Term struct {
	Text string
	File string
	Line int
}

// Addresses is a list of host:port with commas in between.
type Addresses string

// List returns each address.
func (a Addresses) List() []string { return splitList(string(a)) }

// SyncMode says whether confirms wait for the disk.
type SyncMode string

// The words that settings choose from.
const (
	SyncAlways SyncMode = "always"
	SyncNever  SyncMode = "never"

	VerifyNone = "verify_none"
	VerifyPeer = "verify_peer"
	TLS12      = "tlsv1.2"
	TLS13      = "tlsv1.3"

	Plain    = "PLAIN"
	AMQPlain = "AMQPLAIN"
	External = "EXTERNAL"

	LogText = "text"
	LogJSON = "json"
)

// Defaults returns the settings of a node that is told nothing.
func Defaults() Config {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	tls := TLS{Verify: VerifyNone, RequireCert: true, Depth: 10, Versions: []string{TLS12, TLS13}}
	return Config{
		DataDir: "./data", NodeName: "siltmq@" + host, LogFormat: LogText,
		AMQPListen: "127.0.0.1:5672", HTTPListen: "127.0.0.1:15672", TLS: tls, HTTPS: tls,
		AuthMechanisms: []string{Plain, AMQPlain}, LoopbackUsers: []string{"guest"},
		Seed: Seed{
			VHost: "/", User: "guest", Password: "guest", Tags: []string{"administrator"},
			Configure: ".*", Write: ".*", Read: ".*", QueueType: broker.ClassicType,
		},
		MaxMessageSize: broker.DefaultMaxMessageSize, ConsumerTimeout: broker.DefaultConsumerTimeout,
		ChannelMax: amqp.DefaultChannelMax, FrameMax: amqp.DefaultFrameMax,
		Heartbeat: amqp.DefaultHeartbeat, HandshakeTimeout: amqp.DefaultHandshakeTimeout,
		MemoryLimit: Amount{Percent: 60}, DiskFreeLimit: Amount{Bytes: 50_000_000},
		Sync: SyncAlways, SegmentSize: msgstore.DefaultSegmentSize,
		SpareSegments: 2, GCThreshold: msgstore.DefaultGCThreshold, GCRate: msgstore.DefaultGCRate, ColdAfter: msgstore.DefaultColdAfter,
		ScrubInterval: scrub.DefaultInterval, ScrubRate: scrub.DefaultRate,
	}
}

// EventExchangeVHost returns the vhost that has the event exchange, or "" if none has.
func (c *Config) EventExchangeVHost() string {
	if c.EventVHost == "none" {
		return ""
	}
	return cmp.Or(c.EventVHost, c.Seed.VHost)
}
