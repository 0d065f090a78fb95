package harness

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// Cluster is a set of brokers, named n1, n2 and so on, that know of each other.
type Cluster struct {
	Nodes      []*Broker
	SecretFile string

	t testing.TB
}

// NewCluster returns a cluster of n nodes that are not running yet.
func NewCluster(t testing.TB, n int, flags ...string) *Cluster {
	t.Helper()
	c := &Cluster{SecretFile: filepath.Join(t.TempDir(), "secret"), t: t}
	Check(t, os.WriteFile(c.SecretFile, []byte(rand.Text()), 0o600))
	for range n {
		c.add()
	}
	for _, b := range c.Nodes {
		b.Flags = append(c.Flags(b, c.Nodes...), flags...)
	}
	return c
}

// StartCluster returns a running cluster of n nodes, each with these flags.
func StartCluster(t testing.TB, n int, flags ...string) *Cluster {
	t.Helper()
	c := NewCluster(t, n, flags...)
	c.Start()
	return c
}

// Start runs every node that is stopped and waits until they listen.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, b := range c.Nodes {
		if b.process == nil {
			b.Launch()
		}
	}
	for _, b := range c.Nodes {
		b.Await()
	}
}

// Add returns a further node, not running yet, that is told only of this peer.
func (c *Cluster) Add(peer *Broker) *Broker {
	c.t.Helper()
	b := c.add()
	b.Flags = c.Flags(b, peer)
	return b
}

func (c *Cluster) add() *Broker {
	b := New(c.t)
	b.Name = fmt.Sprintf("n%d", len(c.Nodes)+1)
	b.PeerAddress = FreeAddress(c.t)
	c.Nodes = append(c.Nodes, b)
	return b
}

// Flags returns the flags that give b its name, the secret and these peers.
func (c *Cluster) Flags(b *Broker, peers ...*Broker) []string {
	entries := []string{b.Name + "=" + b.PeerAddress}
	for _, peer := range peers {
		if peer != b {
			entries = append(entries, peer.Name+"="+peer.PeerAddress)
		}
	}
	return []string{"--node-name", b.Name, "--cluster-peers", strings.Join(entries, ","), "--cluster-secret-file", c.SecretFile}
}

// Node returns the node of that name.
func (c *Cluster) Node(name string) *Broker {
	c.t.Helper()
	for _, b := range c.Nodes {
		if b.Name == name {
			return b
		}
	}
	c.t.Fatalf("the cluster has no node %q", name)
	return nil
}

// Others returns all nodes but one.
func (c *Cluster) Others(except *Broker) (others []*Broker) {
	for _, b := range c.Nodes {
		if b != except {
			others = append(others, b)
		}
	}
	return others
}

var portsTried atomic.Int64

// FreeAddress returns a loopback address to listen on later. Its port is below
// those that the kernel hands out, so that it stays free while a node is down,
// and test processes start at different places in that range.
func FreeAddress(t testing.TB) string {
	t.Helper()
	const (
		first  = 20000
		count  = 12000
		stride = 211
	)
	for range count {
		port := first + (int64(os.Getpid())*stride+portsTried.Add(1))%count
		if l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			Check(t, l.Close())
			return l.Addr().String()
		}
	}
	t.Fatal("no loopback port is free")
	return ""
}
