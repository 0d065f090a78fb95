package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/core/health"
)

// Node is a member, under the names of /api/nodes. One that does not run has only
// the first four fields, and one of release 0.1 lacks the last four.
type Node struct {
	Name    string `json:"name"`
	Version string `json:"product_version"`
	Running bool   `json:"running"`
	Drained bool   `json:"being_drained"`

	DiskFree      int64 `json:"disk_free"`
	DiskFreeLimit int64 `json:"disk_free_limit"`
	DiskAlarm     bool  `json:"disk_free_alarm"`
	MemoryUsed    int64 `json:"mem_used"`
	MemoryLimit   int64 `json:"mem_limit"`
	MemoryAlarm   bool  `json:"mem_alarm"`
	Sockets       int64 `json:"sockets_used"`
	SocketLimit   int64 `json:"sockets_total"`

	NotReady []health.Reason `json:"not_ready"`
	Peers    []health.Peer   `json:"cluster_links"`
	Damage   health.Damage   `json:"damage"`
	// Certificates has the end of each listener's, by protocol.
	Certificates map[string]time.Time `json:"certificates_expire"`
}

func (n *Node) is(r health.Reason) bool { return slices.Contains(n.NotReady, r) }

const (
	// nearlyFull is the share of a limit at which it is worth a warning.
	nearlyFull = 0.9
	// certificateNotice is RabbitMQ's default for its own check.
	certificateNotice = 28 * 24 * time.Hour
)

func (e *exam) node(name string) *Node {
	if i := slices.IndexFunc(e.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return &e.Nodes[i]
	}
	return &Node{Name: name}
}

func (e *exam) addFor(n *Node, severity Severity, code, summary, advice string) {
	e.add(Finding{Severity: severity, Code: code, Node: n.Name, Summary: summary, Advice: advice})
}

func (e *exam) checkNodes() {
	self := e.node(e.Self)
	for i := range e.Nodes {
		if n := &e.Nodes[i]; n.is(health.Stuck) {
			e.addStuck(n, "Node "+n.Name+" is stuck: its disk does not answer, so it confirms nothing.")
		}
	}
	if self.is(health.Stuck) {
		return // it has left its cluster, and knows nothing of the others
	}
	e.checkMajority(self)
	for i := range e.Nodes {
		n := &e.Nodes[i]
		if !n.Running {
			e.checkAbsent(n)
			continue
		}
		e.checkService(n)
		e.checkConnections(n)
		e.checkResources(n)
		e.checkDamage(n)
		e.checkCertificates(n)
	}
	e.checkVersions()
}

func (e *exam) addStuck(n *Node, summary string) {
	e.addFor(n, Critical, "node_stuck", summary,
		"Look at the hung disk on that machine: the kernel's log, the volume and its controller. The node resumes by itself once the disk answers.")
}

func (e *exam) checkMajority(self *Node) {
	if !self.is(health.Minority) {
		return
	}
	reached := 1
	for _, p := range self.Peers {
		if p.Connected {
			reached++
		}
	}
	e.addFor(self, Critical, "no_majority",
		fmt.Sprintf("Node %s has lost its majority: it reaches %d of the %d members. Nothing can be published or declared through it.", self.Name, reached, len(e.Nodes)),
		"Start the missing nodes, or mend the network. If they run, ask one of them, since the rest of the cluster may be serving. "+
			"Only if they are lost for good, run \"siltmq ctl recover_cluster\".")
}

// checkAbsent goes by what the other nodes know of one that has not answered.
func (e *exam) checkAbsent(n *Node) {
	var reachedBy []string
	wasSlow := false
	for _, other := range e.Nodes {
		for _, p := range other.Peers {
			if p.Name == n.Name {
				wasSlow = wasSlow || p.Slow
				if p.Connected {
					reachedBy = append(reachedBy, other.Name)
				}
			}
		}
	}
	switch {
	case wasSlow:
		e.addStuck(n, "Node "+n.Name+" does not answer, and its disk was stuck when it was last heard.")
	case reachedBy != nil:
		e.addFor(n, Critical, "node_down", fmt.Sprintf("Node %s did not answer %s, though %s still had a connection to it.", n.Name, e.Self, strings.Join(reachedBy, " and ")),
			"It may be starting, paused or overloaded. Ask again, and then read its log.")
	default:
		e.addFor(n, Critical, "node_down", "Node "+n.Name+" is down, or cannot be reached.",
			"Start it, and read its log if it does not come back. If it is lost for good, start an empty node under its name, or run \"siltmq ctl forget_cluster_node\".")
	}
}

func (e *exam) checkService(n *Node) {
	if n.is(health.Fenced) || n.is(health.Minority) && n.Name != e.Self {
		e.addFor(n, Critical, "node_fenced", "Node "+n.Name+" is fenced: no majority confirms that its definitions are current, so it holds publishes.",
			"This passes within seconds after a restart or a pause. If it lasts, look at that node's network and disk, and at its log.")
	}
	if n.Drained {
		e.addFor(n, Warning, "node_drained", "Node "+n.Name+" is drained: it leads no queue, runs no link and is not ready.",
			"When its maintenance is over, run \"siltmq ctl revive\" for it.")
	}
}

func (e *exam) checkConnections(n *Node) {
	for _, p := range n.Peers {
		if !e.node(p.Name).Running || p.Connected && !p.Relayed {
			continue
		}
		summary := fmt.Sprintf("Node %s cannot reach %s at %s, though both run.", n.Name, p.Name, p.Address)
		if p.Relayed {
			summary += " A third node relays their traffic."
		}
		e.addFor(n, Warning, "link_down", summary, "Look at the routes and firewalls between the two, and at the address that they have for each other.")
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func (e *exam) checkResources(n *Node) {
	const freeDisk = "Consume or purge the longest queues, which \"siltmq ctl store_status\" names, or give the disk more room."
	disk := fmt.Sprintf("%s is free, and publishers are blocked below %s.", size(n.DiskFree), size(n.DiskFreeLimit))
	if kept := e.keptOn(n.Name); kept > 0 {
		disk += fmt.Sprintf(" Queues keep %s there for a rewind or an undo, which they give up as the disk fills.", size(kept))
	}
	if n.DiskAlarm {
		e.addFor(n, Critical, "disk_alarm", "The disk of node "+n.Name+" is full: "+disk, freeDisk)
	} else if n.DiskFree < 2*n.DiskFreeLimit {
		e.addFor(n, Warning, "disk_low", "The disk of node "+n.Name+" is nearly full: "+disk, freeDisk)
	}
	const freeMemory = "Lower the consumers' prefetch, close idle connections, or raise the memory limit."
	memory := fmt.Sprintf("it uses %s, and publishers are blocked above %s.", size(n.MemoryUsed), size(n.MemoryLimit))
	if n.MemoryAlarm {
		e.addFor(n, Critical, "memory_alarm", "Node "+n.Name+" is out of memory: "+memory, freeMemory)
	} else if isNear(n.MemoryUsed, n.MemoryLimit) {
		e.addFor(n, Warning, "memory_low", "Node "+n.Name+" is low on memory: "+memory, freeMemory)
	}
	if isNear(n.Sockets, n.SocketLimit) {
		e.addFor(n, Warning, "sockets_low", fmt.Sprintf("Node %s uses %d of its %d sockets, and new clients will wait.", n.Name, n.Sockets, n.SocketLimit),
			"Find the clients that leak connections, or raise the limit of open files.")
	}
}

func isNear(used, limit int64) bool { return limit > 0 && float64(used) >= nearlyFull*float64(limit) }

func (e *exam) checkDamage(n *Node) {
	d := n.Damage
	if d.DamagedMessages > 0 {
		e.addFor(n, Critical, "damaged_messages", fmt.Sprintf("The scrub of node %s has found %s, with no intact copy there.", n.Name, count(d.DamagedMessages, "damaged message")),
			"\"siltmq ctl store_status\" on that node names the queues. Check the disk. A replicated message is mended once a replica that has it is up. "+
				"Any other is dropped when it is read, so take it from a backup.")
	}
	var parts []string
	note := func(number int64, noun, fate string) {
		if number > 0 {
			parts = append(parts, count(number, noun)+" "+fate)
		}
	}
	note(d.LostMessages, "message", "lost")
	note(d.MendedMessages, "message", "mended from another replica")
	note(d.MendedBytes, "header", "mended")
	note(d.Rewritten, "record", "written again from memory")
	note(d.RebuiltIndexes, "queue index", "rebuilt")
	note(d.SetAsideFiles, "file", "set aside")
	if parts == nil {
		return
	}
	severity := Warning
	if d.LostMessages > 0 {
		severity = Critical
	}
	e.addFor(n, severity, "damage", fmt.Sprintf("Node %s has found damaged records on its disk since it started: %s.", n.Name, strings.Join(parts, ", ")),
		"Its log names the queues and files. Check the disk, and run \"siltmq inspect verify\" on the data directory. A restart clears this finding.")
}

func (e *exam) checkCertificates(n *Node) {
	for _, protocol := range slices.Sorted(maps.Keys(n.Certificates)) {
		end := n.Certificates[protocol]
		if end.Sub(e.Now) > certificateNotice {
			continue
		}
		severity, verb := Warning, "expires"
		if end.Before(e.Now) {
			severity, verb = Critical, "expired"
		}
		e.addFor(n, severity, "certificate_expiring", fmt.Sprintf("The %s certificate of node %s %s on %s.", protocol, n.Name, verb, end.UTC().Format(time.DateOnly)),
			"Put a renewed certificate and key in place of its files.")
	}
}

func (e *exam) checkVersions() {
	var nodes []string
	versions := map[string]bool{}
	for _, n := range e.Nodes {
		if !n.Running {
			continue
		}
		version := n.Version
		if version == "" { // it is the one release that does not say
			version = "0.1"
		}
		versions[version] = true
		nodes = append(nodes, n.Name+" "+version)
	}
	if len(versions) > 1 {
		e.add(Finding{
			Severity: Warning, Code: "mixed_versions", Summary: "The nodes run different releases: " + strings.Join(nodes, ", ") + ".",
			Advice: "Finish the upgrade, one node at a time. Until then the cluster uses only what all of them have.",
		})
	}
}
