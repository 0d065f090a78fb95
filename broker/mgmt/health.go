package mgmt

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/health"
)

func (s *Server) healthRoutes() []route {
	check := func(path string, fault func(*call) (reason string, details object, err error)) route {
		return on("GET /api/"+path, management, func(c *call) (any, error) {
			reason, details, err := fault(c)
			if details == nil {
				details = object{}
			}
			details["status"] = "ok"
			if reason == "" {
				return details, err
			}
			details["status"] = "failed"
			details["reason"] = reason
			return withStatus{status: http.StatusServiceUnavailable, body: details}, nil
		})
	}
	return []route{
		on("GET /api/doctor", management, diagnose),
		on("GET /api/audit", management, searchAudit),
		check("aliveness-test/{vhost}", s.checkAliveness),
		check("health/checks/alarms", s.checkAlarms(false)),
		check("health/checks/local-alarms", s.checkAlarms(true)),
		check("health/checks/certificate-expiration/{within}/{unit}", s.checkCertificates),
		check("health/checks/port-listener/{port}", s.checkPort),
		check("health/checks/protocol-listener/{protocol}", s.checkProtocol),
		check("health/checks/below-node-connection-limit", s.checkConnectionLimit),
		check("health/checks/ready-to-serve-clients", s.checkReady),
		check("health/checks/virtual-hosts", s.checkStatus(health.Drained)),
		check("health/checks/is-in-service", s.checkStatus()),
		check("health/checks/metadata-store/initialized", s.checkDefinitions),
		check("health/checks/metadata-store/initialized/with-data", s.checkDefinitions),
		check("health/checks/reached-target-cluster-size", s.checkClusterSize),
		check("health/checks/quorum-queues-without-elected-leaders", s.checkLeaders),
		check("health/checks/quorum-queues-without-elected-leaders/all-vhosts", s.checkLeaders),
		check("health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}", s.checkLeaders),
		check("health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", s.checkLeaders),
		check("health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}", s.checkLeaders),
		check("health/checks/node-is-quorum-critical", s.checkQuorumCritical),
	}
}

// healthOfCore stands in for Config.Health in a program that gives none.
func (s *Server) healthOfCore() (status health.Status) {
	if metrics.Alarmed(s.broker, broker.Lease) {
		status.NotReady = []health.Reason{health.Fenced}
	}
	return status
}

// checkStatus fails as /readyz does, except for the reasons to ignore.
func (s *Server) checkStatus(ignore ...health.Reason) func(*call) (string, object, error) {
	return func(*call) (string, object, error) {
		status := s.config.Health()
		return status.Explain(ignore...), nil, nil
	}
}

// checkDefinitions passes whenever it is asked: a node has them before it serves the API.
func (s *Server) checkDefinitions(*call) (string, object, error) { return "", nil, nil }

func (s *Server) checkClusterSize(*call) (string, object, error) {
	members := s.members()
	running := countRunning(members)
	if target := max(len(members), s.config.TargetSize); running < target {
		return fmt.Sprintf("Target cluster size has not been reached: %d of %d nodes are running", running, target), nil, nil
	}
	return "", nil, nil
}

func countRunning(members []broker.Node) (running int) {
	for _, m := range members {
		if m.Running {
			running++
		}
	}
	return running
}

func (s *Server) checkLeaders(c *call) (string, object, error) {
	pattern, err := regexp.Compile(c.names["pattern"])
	if err != nil {
		return "", nil, badRequest("the pattern is not a regular expression: %v", err)
	}
	members := s.members()
	var leaderless []object
	for _, vhost := range c.watchedVHosts() {
		for _, q := range s.broker.Queues(vhost) {
			def := q.Definition()
			if def.Type == broker.QuorumType && pattern.MatchString(def.Name) && s.placementOf(q, members).State != "running" {
				leaderless = append(leaderless, object{
					"name": def.Name, "virtual_host": vhost, "type": def.Type, "readable_name": fmt.Sprintf("queue '%s' in vhost '%s'", def.Name, vhost),
				})
			}
		}
	}
	if leaderless == nil {
		return "", nil, nil
	}
	return "Detected quorum queues without an elected leader", object{"queues": leaderless}, nil
}

func (s *Server) checkAlarms(onlyLocal bool) func(*call) (string, object, error) {
	return func(c *call) (string, object, error) {
		var raised broker.Alarm
		var alarms []object
		if alarm := s.broker.Alarm(); alarm != nil {
			for _, resource := range alarm.Resources {
				// Another node's resource is named like "disk on n2".
				if name, node, elsewhere := strings.Cut(string(resource), " on "); !elsewhere || !onlyLocal {
					raised.Resources = append(raised.Resources, resource)
					alarms = append(alarms, object{"node": cmp.Or(node, s.config.NodeName), "resource": name})
				}
			}
		}
		if alarms == nil { // a node that cannot confirm must not pass for one that can
			return s.checkStatus(health.Drained)(c)
		}
		return "The node is " + raised.Reason(), object{"alarms": alarms}, nil
	}
}

func (s *Server) checkCertificates(c *call) (string, object, error) {
	n, err := strconv.ParseUint(c.names["within"], 10, 16)
	days := map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}[c.names["unit"]]
	if err != nil || days == 0 {
		return "", nil, badRequest("the period must be a number of days, weeks, months or years")
	}
	var expiring []object
	for _, l := range s.config.Node().Listeners {
		if l.Certificate != nil && l.Certificate.NotAfter.Before(time.Now().AddDate(0, 0, int(n)*days)) {
			expiring = append(expiring, object{"node": s.config.NodeName, "protocol": l.Protocol, "port": l.Port, "expires_on": l.Certificate.NotAfter})
		}
	}
	if expiring == nil {
		return "", nil, nil
	}
	return "Certificates expiring", object{"expired": expiring}, nil
}

func (s *Server) checkPort(c *call) (string, object, error) {
	port, err := strconv.Atoi(c.names["port"])
	if err != nil {
		return "", nil, badRequest("the port must be a number")
	}
	var ports []int
	for _, l := range s.config.Node().Listeners {
		ports = append(ports, l.Port)
	}
	if slices.Contains(ports, port) {
		return "", object{"port": port}, nil
	}
	return "No active listener", object{"missing": port, "ports": ports}, nil
}

var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0.9.1": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "amqp091/ssl": "amqp/ssl",
	"management": "http", "http_api": "http", "prometheus": "http/prometheus",
}

func (s *Server) checkProtocol(c *call) (string, object, error) {
	var protocols, missing []string
	for _, l := range s.config.Node().Listeners {
		protocols = append(protocols, l.Protocol)
	}
	for name := range strings.SplitSeq(strings.ToLower(c.names["protocol"]), ",") {
		if !slices.Contains(protocols, name) && !slices.Contains(protocols, protocolAliases[name]) {
			missing = append(missing, name)
		}
	}
	if missing == nil {
		return "", object{"protocols": protocols}, nil
	}
	return "No active listener", object{"missing": missing, "protocols": protocols}, nil
}

func (s *Server) checkReady(c *call) (string, object, error) {
	if reason, _, _ := s.checkStatus()(c); reason != "" {
		return reason, nil, nil
	}
	return s.checkConnectionLimit(c)
}

func (s *Server) checkConnectionLimit(*call) (string, object, error) {
	if limit := s.broker.Limits().MaxConnections; limit > 0 && len(s.broker.Sessions()) >= limit {
		return fmt.Sprintf("The node has reached its limit of %d connections", limit), nil, nil
	}
	return "", nil, nil
}

// checkQuorumCritical fails if stopping this node would take away a majority
// that the definitions or a quorum queue have now.
func (s *Server) checkQuorumCritical(c *call) (string, object, error) {
	members := s.members()
	if len(members) == 1 {
		return "", object{"reason": "single node cluster"}, nil
	}
	running := countRunning(members)
	critical := 0
	shown := []object{}
	visible := c.watchedVHosts()
	for _, vhost := range metrics.VHosts(s.broker) {
		for _, q := range s.broker.Queues(vhost) {
			p := s.placementOf(q, members)
			needsThisNode := slices.Contains(p.onlineVoters, s.config.NodeName) && len(p.onlineVoters) == p.majority
			if needsThisNode {
				critical++
				if slices.Contains(visible, vhost) {
					shown = append(shown, object{"name": q.Definition().Name, "virtual_host": vhost, "type": broker.QuorumType})
				}
			}
		}
	}
	details := object{"queues": shown}
	switch {
	case critical > 0:
		return fmt.Sprintf("Stopping this node would leave %d of the quorum queues without a majority", critical), details, nil
	case running == len(members)/2+1:
		return "Stopping this node would leave the cluster without a majority", details, nil
	}
	return "", nil, nil
}
