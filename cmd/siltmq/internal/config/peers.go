package config

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
)

// Peers holds the addresses of a cluster's nodes by name.
type Peers map[string]string

// MarshalText returns NAME=HOST:PORT for each, with commas in between.
func (p Peers) MarshalText() ([]byte, error) {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		entries = append(entries, name+"="+p[name])
	}
	return []byte(strings.Join(entries, ",")), nil
}

// UnmarshalText is the inverse of MarshalText.
func (p *Peers) UnmarshalText(text []byte) error {
	peers := Peers{}
	for _, entry := range splitList(string(text)) {
		name, address, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		address = strings.TrimSpace(address)
		if _, port, err := net.SplitHostPort(address); err != nil || name == "" || port == "" {
			return fmt.Errorf("%q is not NAME=HOST:PORT", entry)
		}
		if peers[name] != "" || slices.Contains(slices.Collect(maps.Values(peers)), address) {
			return fmt.Errorf("the name or the address of %q is there twice", entry)
		}
		peers[name] = address
	}
	*p = peers
	return nil
}

func (c *Config) checkCluster() error {
	switch {
	case len(c.ClusterPeers) == 0 && (c.ClusterSecretFile != "" || c.ClusterListen != ""):
		return errors.New("cluster-secret-file and cluster-listen need cluster-peers or cluster-dns")
	case len(c.ClusterPeers) == 0 && c.ClusterAcceptedSecretFile != "":
		return errors.New("cluster-accepted-secret-file needs cluster-peers or cluster-dns")
	case len(c.ClusterPeers) == 0:
		return nil
	case c.ClusterPeers[c.NodeName] == "":
		return fmt.Errorf("cluster-peers has no entry for this node, whose node-name is %q", c.NodeName)
	case c.ClusterSecretFile == "":
		return errors.New("cluster-peers needs a cluster-secret-file")
	case c.Sync == SyncNever:
		return errors.New("a cluster member cannot run with sync never: Raft's votes must reach the disk")
	}
	return nil
}
