package ctl

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
)

var checkCommands = []command{
	{usage: "doctor [--unconsumed-after=TIME]", about: "Say what is wrong or at risk in the cluster, and what to do", run: runDoctor},
	{usage: "ping", about: "Check that the node answers", run: ping},
	{usage: "check_running", about: "Check that the node can confirm", run: checking("virtual-hosts", "The node is fully booted and running")},
	{usage: "check_ready", about: "Check that it can confirm, is not drained, and takes more connections", run: checking("ready-to-serve-clients", "The node is ready")},
	{
		usage: "check_if_metadata_store_is_initialized", about: "Check that the node has the definitions",
		run: checking("metadata-store/initialized", "The node has its definitions"),
	},
	{
		usage: "check_for_quorum_queues_without_an_elected_leader [<pattern>] [--across-all-vhosts]",
		about: "Check that quorum queues have leaders", run: checkLeaders,
	},
	{usage: "check_alarms", about: "Check that no node has an alarm", run: checking("alarms", "The node reported no alarms, local or clusterwide")},
	{usage: "check_local_alarms", about: "Check that this node has no alarm", run: checking("local-alarms", "The node reported no local alarms")},
	{usage: "check_virtual_hosts", about: "Check that all virtual hosts run", run: checking("virtual-hosts", "The node reported all vhosts as running")},
	{
		usage: "check_port_listener <port>", about: "Check that the node listens on a port",
		run: checking("port-listener/{port}", "A listener for port {port} is running"),
	},
	{
		usage: "check_protocol_listener <protocol>", about: "Check that the node serves a protocol, such as amqp or https",
		run: checking("protocol-listener/{protocol}", "A listener for protocol {protocol} is running"),
	},
	{usage: "check_port_connectivity [--address=HOST]", about: "Connect to each of the node's ports", run: withNode(checkConnectivity)},
	{
		usage: "check_certificate_expiration [--within=NUMBER] [--unit=UNIT]",
		about: "Check that no certificate expires soon, by default in 4 weeks", run: checkCertificates,
	},
}

// checking returns an action that asks for one of the API's health checks.
func checking(check, passed string) action {
	return func(c *call) error {
		if err := c.get("health/checks/"+check, nil); err != nil {
			return err
		}
		return c.conclude("%s", c.expand(passed))
	}
}

// pingPath is answered by every release, whatever its health.
const pingPath = "whoami"

func ping(c *call) error {
	if err := c.get(pingPath, nil); err != nil {
		return err
	}
	return c.conclude("Ping succeeded")
}

func checkLeaders(c *call) error {
	scope := "vhost/{vhost}"
	if c.has("across-all-vhosts") {
		scope = "all-vhosts"
	}
	c.values["pattern"] = cmp.Or(c.values["pattern"], ".*")
	return checking("quorum-queues-without-elected-leaders/"+scope+"/pattern/{pattern}", "The node reported no quorum queues without a leader")(c)
}

func checkCertificates(c *call) error {
	c.values["within"] = cmp.Or(c.values["within"], "4")
	c.values["unit"] = cmp.Or(c.values["unit"], "weeks")
	return checking("certificate-expiration/{within}/{unit}", "No certificates are expiring within {within} {unit}")(c)
}

func checkConnectivity(c *call, s *clusterView) error {
	var ports []int
	for _, l := range s.ownListeners() {
		host := l.Address
		// A wildcard or loopback address means the machine that the URL names.
		ip, _ := netip.ParseAddr(host)
		loopbackOfURL := ip.IsLoopback() && c.api.host != ""
		if ip.IsUnspecified() || loopbackOfURL {
			host = cmp.Or(c.api.host, "localhost")
		}
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(cmp.Or(c.values["address"], host), strconv.Itoa(l.Port)), c.timeout)
		if err != nil {
			return fail(exitUnavailable, "cannot connect to the %s listener: %v", l.Protocol, err)
		}
		_ = conn.Close() // nothing was sent
		ports = append(ports, l.Port)
	}
	return c.conclude("Successfully connected to ports %s on node %s", joinEach(ports, ", ", strconv.Itoa), s.Node)
}
