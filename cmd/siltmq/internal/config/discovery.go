package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// Discovery by DNS must never let a second cluster be founded. The cluster's own
// rule is that it is founded only once all peers have said that there is none, so
// the list of peers must be complete. The list in a DNS answer need not be: three
// new pods that saw only each other would found a cluster beside the real one.
//
// So DNS says where the nodes are, but not who they are. That follows from the
// settings, as a StatefulSet numbers its pods. Node mq-1, with the size 3 and the
// domain mq.example, has the peers mq-0.mq.example to mq-2.mq.example, whose names
// are looked up at each dial. A node whose number is beyond the size is refused,
// since the others would not ask it before they founded a cluster.

const (
	maxClusterSize = 255
	// defaultClusterListen needs no lookup, so a member starts while DNS is down.
	defaultClusterListen = ":25672"
)

var (
	// numberedName splits siltmq@mq-1 into siltmq@, mq- and 1.
	numberedName = regexp.MustCompile(`^(.*@)?([A-Za-z0-9-]+-)(0|[1-9][0-9]{0,8})$`)
	domainName   = regexp.MustCompile(`^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$`)
)

// domain also takes RabbitMQ's suffix of host names, which begins with a dot.
func domain(p *string) value {
	return field("domain", p, asIs, func(s string) (string, error) {
		name := strings.TrimPrefix(s, ".")
		if s != "" && !domainName.MatchString(name) {
			return "", fmt.Errorf("%q is not a domain such as siltmq-nodes.default.svc.cluster.local", s)
		}
		return name, nil
	})
}

// derivePeers fills in the peers and the listener of a node that finds its cluster by DNS.
func (c *Config) derivePeers() error {
	c.dropUnusedDiscoveryKeys()
	switch {
	case c.ClusterDNS == "" && c.ClusterSize == 0:
		return nil
	case c.ClusterDNS == "":
		return fmt.Errorf("%s: cluster-size needs cluster-dns", c.origins["cluster-size"])
	case len(c.ClusterPeers) > 0:
		return errors.New("set cluster-peers or cluster-dns, but not both")
	case c.ClusterSize == 0:
		return fmt.Errorf("%s: cluster-dns needs cluster-size, the number of nodes", c.origins["cluster-dns"])
	case c.ClusterSecretFile == "":
		return errors.New("cluster-dns needs a cluster-secret-file")
	}
	parts := numberedName.FindStringSubmatch(c.NodeName)
	if parts == nil {
		return fmt.Errorf("cluster-dns needs a node-name that ends in the node's number, such as siltmq-0, and not %q", c.NodeName)
	}
	c.ClusterListen = cmp.Or(c.ClusterListen, defaultClusterListen)
	_, port, _ := net.SplitHostPort(c.ClusterListen) // parseAddress made it
	if port == "0" {
		return fmt.Errorf("%s: with cluster-dns, all nodes must listen on one fixed port", c.origins["cluster-listen"])
	}
	c.ClusterPeers = Peers{}
	for number := range c.ClusterSize {
		host := parts[2] + strconv.Itoa(number)
		c.ClusterPeers[parts[1]+host] = net.JoinHostPort(host+"."+c.ClusterDNS, port)
	}
	if c.ClusterPeers[c.NodeName] == "" {
		return fmt.Errorf("%s: a cluster-size of %d leaves out this node, %s; to add nodes, raise it on all of them",
			c.origins["cluster-size"], c.ClusterSize, c.NodeName)
	}
	return nil
}

// dropUnusedDiscoveryKeys leaves a node as release 0.1 ran it, which was alone or
// with cluster-peers, whatever RabbitMQ's keys said.
func (c *Config) dropUnusedDiscoveryKeys() {
	var why string
	switch {
	case len(c.ClusterPeers) > 0:
		why = "cluster_peers names the nodes"
	case c.ClusterSecretFile == "":
		why = "without cluster_secret_file the node runs alone"
	default:
		return
	}
	drop := func(flag string) bool {
		key := c.lenientKeys[c.origins[flag]]
		if key != "" {
			c.Unused = append(c.Unused, key+": "+why)
			delete(c.origins, flag)
		}
		return key != ""
	}
	if drop("cluster-dns") {
		c.ClusterDNS = ""
	}
	if drop("cluster-size") {
		c.ClusterSize = 0
	}
}
