package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

var nodeCommands = []command{
	{usage: "status", about: "Describe the node", run: withNode(printStatus)},
	{usage: "cluster_status", about: "Describe the cluster", run: withNode(printClusterStatus)},
	{usage: "store_status", about: "Describe the message store", run: printStoreStatus},
	{usage: "scrub [--rate=SIZE] [--no-wait]", about: "Check the node's stored messages for damage now", run: runScrub},
	{usage: "listeners", about: "List the addresses that the node serves", run: withNode(printListeners)},
	{usage: "alarms", about: "List the resource alarms in effect", run: withNode(printAlarms)},
	{usage: "await_startup", about: "Wait until the node serves, for up to 300 seconds", run: awaitStartup, timeout: 5 * time.Minute},
	{usage: "version", about: "Print the version of this program", run: printVersion},
	{usage: "server_version", about: "Print the version of the node", run: printServerVersion},
	{usage: "set_cluster_name <name>", about: "Name the cluster", banner: "Setting cluster name to {name} ...", run: putting("cluster-name", "name")},
}

type listener struct {
	Node     string `json:"node"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
	Protocol string `json:"protocol"`
}

func (l listener) String() string {
	return fmt.Sprintf("Interface: %s, port: %d, protocol: %s", l.Address, l.Port, l.Protocol)
}

type overview struct {
	Node          string
	Product       string   `json:"product_name"`
	Version       string   `json:"product_version"`
	RabbitVersion string   `json:"rabbitmq_version"`
	Cluster       string   `json:"cluster_name"`
	Features      []string `json:"cluster_features"`
	Listeners     []listener
	Totals        map[string]int `json:"object_totals"`
}

type node struct {
	Name          string
	Version       string `json:"product_version"`
	Running       bool
	Drained       bool        `json:"being_drained"`
	PID           json.Number `json:"os_pid"`
	Uptime        int64
	DataDir       string `json:"db_dir"`
	Memory        int64  `json:"mem_used"`
	MemoryLimit   int64  `json:"mem_limit"`
	MemoryAlarm   bool   `json:"mem_alarm"`
	DiskFree      int64  `json:"disk_free"`
	DiskFreeLimit int64  `json:"disk_free_limit"`
	DiskAlarm     bool   `json:"disk_free_alarm"`
	Files         uint64 `json:"fd_used"`
	Sockets       uint64 `json:"sockets_used"`
	SocketLimit   uint64 `json:"sockets_total"`
	FileLimit     uint64 `json:"fd_total"`
}

// A clusterView is the cluster as the node that answers sees it.
type clusterView struct {
	overview
	self  node
	nodes []node
}

func withNode(run func(*call, *clusterView) error) action {
	return func(c *call) error {
		var s clusterView
		if err := c.get("overview", &s.overview); err != nil {
			return err
		}
		if err := c.get("nodes", &s.nodes); err != nil {
			return err
		}
		i := slices.IndexFunc(s.nodes, func(n node) bool { return n.Name == s.Node })
		if i < 0 {
			return fail(exitSoftware, "node %s is missing from its own list of nodes", s.Node)
		}
		s.self = s.nodes[i]
		return run(c, &s)
	}
}

func (s *clusterView) ownListeners() []listener {
	return slices.DeleteFunc(slices.Clone(s.Listeners), func(l listener) bool { return l.Node != s.Node })
}

type alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

func (a alarm) String() string { return fmt.Sprintf("Low on %s on node %s", a.Resource, a.Node) }

func alarmsOf(nodes ...node) []alarm {
	alarms := []alarm{}
	for _, n := range nodes {
		if n.MemoryAlarm {
			alarms = append(alarms, alarm{Node: n.Name, Resource: "memory"})
		}
		if n.DiskAlarm {
			alarms = append(alarms, alarm{Node: n.Name, Resource: "disk"})
		}
	}
	return alarms
}

func printSection[T any](c *call, title string, items ...T) {
	c.heading(title)
	if len(items) == 0 {
		c.say("(none)")
	}
	for _, item := range items {
		c.say("%v", item)
	}
}

func bytesText(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func secondsText(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 1, 64) }

func printStatus(c *call, s *clusterView) error {
	n := &s.self
	if c.wantsJSON() {
		c.line(jsonText(object{
			"node": s.Node, "product_name": s.Product, "product_version": s.Version, "rabbitmq_version": s.RabbitVersion,
			"pid": n.PID, "uptime": n.Uptime / 1000, "data_directory": n.DataDir, "active_plugins": builtIn,
			"alarms": alarmsOf(*n), "listeners": s.ownListeners(),
			"memory": object{"total": object{"rss": n.Memory}}, "vm_memory_high_watermark_limit": n.MemoryLimit,
			"disk_free": n.DiskFree, "disk_free_limit": n.DiskFreeLimit,
			"file_descriptors": object{"total_used": n.Files, "total_limit": n.FileLimit, "sockets_used": n.Sockets, "sockets_limit": n.SocketLimit},
			"totals":           object{"connection_count": s.Totals["connections"], "queue_count": s.Totals["queues"]},
		}))
		return nil
	}
	c.inform("Status of node " + s.Node + " ...")
	printSection(c, "Runtime", "OS PID: "+n.PID.String(), fmt.Sprint("Uptime (seconds): ", n.Uptime/1000),
		"Product name: "+s.Product, "Product version: "+s.Version, "Follows the API of RabbitMQ version: "+s.RabbitVersion, "Node name: "+s.Node)
	printSection(c, "Data directory", "Node data directory: "+n.DataDir)
	printSection(c, "Alarms", alarmsOf(*n)...)
	printSection(c, "Memory", "Total memory used: "+bytesText(n.Memory), "Memory high watermark setting: "+bytesText(n.MemoryLimit))
	printSection(c, "File Descriptors", fmt.Sprintf("Total: %d, limit: %d", n.Files, n.FileLimit), fmt.Sprintf("Sockets: %d, limit: %d", n.Sockets, n.SocketLimit))
	printSection(c, "Free Disk Space", "Low free disk space watermark: "+bytesText(n.DiskFreeLimit), "Free disk space: "+bytesText(n.DiskFree))
	printSection(c, "Totals", fmt.Sprint("Connection count: ", s.Totals["connections"]), fmt.Sprint("Queue count: ", s.Totals["queues"]))
	printSection(c, "Listeners", s.ownListeners()...)
	return nil
}

func printClusterStatus(c *call, s *clusterView) error {
	var all, running, maintenance, releases []string
	statuses := map[string]string{}
	versions := map[string]object{}
	for _, n := range s.nodes {
		if n.Name == s.Node { // release 0.1 gives its version only in the overview
			n.Version = s.Version
		}
		version := cmp.Or(n.Version, "(version unknown)")
		releases = append(releases, fmt.Sprintf("%s: %s %s", n.Name, s.Product, version))
		versions[n.Name] = object{"product_name": s.Product, "product_version": n.Version}
		statuses[n.Name] = "not under maintenance"
		if n.Drained {
			statuses[n.Name] = "marked for maintenance"
		}
		maintenance = append(maintenance, "Node: "+n.Name+", status: "+statuses[n.Name])
		all = append(all, n.Name)
		if n.Running {
			running = append(running, n.Name)
		}
	}
	if c.wantsJSON() {
		listeners := map[string][]listener{}
		for _, l := range s.Listeners {
			listeners[l.Node] = append(listeners[l.Node], l)
		}
		c.line(jsonText(object{
			"cluster_name": s.Cluster, "disk_nodes": all, "running_nodes": running, "maintenance_status": statuses,
			"alarms": alarmsOf(s.nodes...), "listeners": listeners, "versions": versions, "features": append([]string{}, s.Features...),
		}))
		return nil
	}
	c.inform("Cluster status of node " + s.Node + " ...")
	printSection(c, "Basics", "Cluster name: "+s.Cluster)
	printSection(c, "Disk Nodes", all...)
	printSection(c, "Running Nodes", running...)
	printSection(c, "Versions", releases...)
	printSection(c, "Features in force", s.Features...)
	printSection(c, "Maintenance status", maintenance...)
	printSection(c, "Alarms", alarmsOf(s.nodes...)...)
	c.heading("Listeners")
	for _, l := range s.Listeners {
		c.say("Node: %s, interface: %s, port: %d, protocol: %s", l.Node, l.Address, l.Port, l.Protocol)
	}
	return nil
}

func printListeners(c *call, s *clusterView) error {
	if c.wantsJSON() {
		c.line(jsonText(object{"result": "ok", "node": s.Node, "listeners": s.ownListeners()}))
		return nil
	}
	c.inform("Asking node " + s.Node + " to report its protocol listeners ...")
	for _, l := range s.ownListeners() {
		c.say("%v", l)
	}
	return nil
}

func printAlarms(c *call, s *clusterView) error {
	alarms := alarmsOf(s.nodes...)
	if c.wantsJSON() {
		c.line(jsonText(object{"result": "ok", "node": s.Node, "alarms": alarms}))
		return nil
	}
	for _, a := range alarms {
		c.say("%v", a)
	}
	if len(alarms) > 0 {
		return nil
	}
	return c.conclude("Node %s reported no alarms, local or clusterwide", s.Node)
}

func awaitStartup(c *call) error {
	const pause = 100 * time.Millisecond
	limit := c.timeout
	deadline := time.Now().Add(limit)
	for {
		c.api = nil // the socket may have appeared
		c.timeout = max(time.Until(deadline), pause)
		err := c.get(pingPath, nil)
		if err == nil || exitCode(err) != exitUnavailable {
			return err
		}
		if time.Now().After(deadline) {
			return fail(exitTimeout, "gave up after %s seconds: %v", secondsText(limit), err)
		}
		time.Sleep(pause)
	}
}

func printVersion(c *call) error {
	c.printValue(c.Version)
	return nil
}

func printServerVersion(c *call) error {
	var o overview
	if err := c.get("overview", &o); err != nil {
		return err
	}
	c.printValue(o.Version)
	return nil
}
