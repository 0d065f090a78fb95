package mgmt

import (
	"cmp"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func (s *Server) replicaRoutes() []route {
	const one, all = "/api/queues/quorum/{vhost}/{queue}", "/api/queues/quorum/replicas/on/{node}"
	return []route{
		on("GET "+one+"/status", management, s.quorumStatus),
		on("POST "+one+"/replicas/add", administrator, changingReplica("queue.replica.added", adding)),
		on("DELETE "+one+"/replicas/delete", administrator, changingReplica("queue.replica.removed", removing)),
		on("POST "+all+"/grow", administrator, audited("node.replicas.grown", s.grow)),
		on("DELETE "+all+"/shrink", administrator, audited("node.replicas.shrunk", s.shrink)),
		on("POST /api/rebalance/queues", administrator, audited("cluster.rebalanced", s.rebalance)),
	}
}

// placement is where a queue is. Leader, Members and Online are of quorum queues.
type placement struct {
	Node    string   `json:"node"`
	State   string   `json:"state"`
	Leader  string   `json:"leader,omitempty"`
	Members []string `json:"members,omitzero"`
	Online  []string `json:"online,omitzero"`
	// onlineVoters are the online members that vote.
	onlineVoters []string
	// majority is how many voters it takes to serve the queue.
	majority int
}

func isRunning(members []broker.Node, name string) bool {
	return slices.ContainsFunc(members, func(m broker.Node) bool { return m.Name == name && m.Running })
}

func (s *Server) placementOf(q *broker.Queue, members []broker.Node) placement {
	remote := q.Remote()
	def := q.Definition()
	if remote == nil {
		return placement{Node: s.config.NodeName, State: "running"}
	}
	reported := remote.Placement()
	p := placement{Node: cmp.Or(reported.Leader, def.Home), State: "down"}
	served := isRunning(members, reported.Leader)
	if served {
		p.State = "running"
	}
	if def.Type != broker.QuorumType {
		return p
	}
	p.Members = []string{}
	p.Online = []string{}
	if served {
		p.Leader = reported.Leader
	}
	voters := 0
	for _, r := range reported.Replicas {
		p.Members = append(p.Members, r.Node)
		if r.Voter {
			voters++
		}
		// What a leader said of who is online has gone stale if it is lost itself.
		if isRunning(members, r.Node) {
			p.Online = append(p.Online, r.Node)
			if r.Voter {
				p.onlineVoters = append(p.onlineVoters, r.Node)
			}
		}
	}
	slices.Sort(p.Members)
	slices.Sort(p.Online)
	p.majority = voters/2 + 1
	if len(p.Online) > 0 && len(p.onlineVoters) < p.majority {
		p.State = "minority"
	}
	return p
}

func (c *call) quorumQueue() (*broker.Queue, error) {
	q := c.server.broker.Queue(c.names["vhost"], c.names["queue"])
	if q == nil {
		return nil, errNotFound
	}
	if q.Definition().Type != broker.QuorumType {
		return nil, badRequest("queue '%s' is not a quorum queue", c.names["queue"])
	}
	return q, nil
}

func (s *Server) quorumStatus(c *call) (any, error) {
	q, err := c.quorumQueue()
	if err != nil {
		return nil, err
	}
	reported := q.Remote().Placement()
	members := s.members()
	rows := []object{}
	for _, r := range reported.Replicas {
		row := object{
			"Node Name": r.Node, "Raft State": "follower", "Membership": "voter",
			"Last Log Index": r.Stored, "Commit Index": reported.Commit, "Term": reported.Term,
		}
		if !isRunning(members, r.Node) {
			row["Raft State"] = "noproc"
		} else if r.Node == reported.Leader {
			row["Raft State"] = "leader"
		}
		if !r.Voter {
			row["Membership"] = "promotable"
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func adding(node string) queue.Rearrangement   { return queue.Rearrangement{Add: node} }
func removing(node string) queue.Rearrangement { return queue.Rearrangement{Remove: node} }

func (s *Server) checkMember(node string) error {
	if !slices.ContainsFunc(s.members(), func(m broker.Node) bool { return m.Name == node }) {
		return badRequest("the cluster has no node '%s'", node)
	}
	return nil
}

func changingReplica(event string, change func(node string) queue.Rearrangement) handler {
	return func(c *call) (any, error) {
		var body struct{ Node string }
		q, err := c.quorumQueue()
		if err != nil {
			return nil, err
		}
		if err := c.decode(&body); err != nil {
			return nil, err
		}
		if err := c.server.checkMember(body.Node); err != nil {
			return nil, err
		}
		if err := q.Remote().Rearrange(change(body.Node)); err != nil {
			return nil, badRequest("%v", err)
		}
		c.record(audit.Event{Type: event, VHost: c.names["vhost"], Name: c.names["queue"], Details: object{"member": body.Node}})
		return noContent, nil
	}
}

// selection is the body of a request that concerns many quorum queues.
type selection struct {
	VHosts   string `json:"vhost_pattern"`
	Queues   string `json:"queue_pattern"`
	Strategy string `json:"strategy"`
}

func (c *call) selectQueues() (body selection, queues []*broker.Queue, err error) {
	if err := c.decode(&body); err != nil {
		return body, nil, err
	}
	vhosts, badVHosts := regexp.Compile(body.VHosts)
	names, badNames := regexp.Compile(body.Queues)
	if err := cmp.Or(badVHosts, badNames); err != nil {
		return body, nil, badRequest("a pattern is not a regular expression: %v", err)
	}
	for _, vhost := range c.vhosts() {
		for _, q := range c.server.broker.Queues(vhost) {
			if def := q.Definition(); def.Type == broker.QuorumType && vhosts.MatchString(vhost) && names.MatchString(def.Name) {
				queues = append(queues, q)
			}
		}
	}
	slices.SortFunc(queues, func(a, b *broker.Queue) int { return cmp.Compare(a.Definition().ID, b.Definition().ID) })
	return body, queues, nil
}

func (s *Server) grow(c *call) (any, error) {
	body, queues, err := c.selectQueues()
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "all", "even"}, body.Strategy) {
		return nil, badRequest("the strategy must be all or even")
	}
	return s.resize(c, queues, adding, func(members []string) bool {
		return !slices.Contains(members, c.names["node"]) && (body.Strategy != "even" || len(members)%2 == 0)
	})
}

func (s *Server) shrink(c *call) (any, error) {
	_, queues, err := c.selectQueues()
	if err != nil {
		return nil, err
	}
	// With no members known, only trying can tell.
	return s.resize(c, queues, removing, func(members []string) bool { return len(members) == 0 || slices.Contains(members, c.names["node"]) })
}

// resizedAtOnce is large, since only replicas that catch up together share the bodies of a fanout.
const resizedAtOnce = 1024

// resize changes the queues whose members call for it, and reports on each.
func (s *Server) resize(c *call, queues []*broker.Queue, change func(string) queue.Rearrangement, wanted func(members []string) bool) (any, error) {
	node := c.names["node"]
	results := []object{}
	if err := s.checkMember(node); err != nil {
		return nil, err
	}
	var changes errgroup.Group
	changes.SetLimit(resizedAtOnce)
	for _, q := range queues {
		p := s.placementOf(q, s.members())
		if !wanted(p.Members) || c.Context().Err() != nil {
			continue
		}
		result := object{"vhost": q.Definition().VHost, "name": q.Definition().Name, "result": "ok"}
		results = append(results, result)
		if p.State == "minority" { // or it would wait out its timeout
			result["result"] = "a majority of its replicas is down"
			continue
		}
		changes.Go(func() error {
			if err := q.Remote().Rearrange(change(node)); err != nil {
				result["result"] = err.Error()
			}
			return nil
		})
	}
	return results, changes.Wait()
}

func (s *Server) rebalance(c *call) (any, error) {
	_, queues, err := c.selectQueues()
	if err != nil {
		return nil, err
	}
	members := s.members()
	places := make([]placement, len(queues))
	for i, q := range queues {
		places[i] = s.placementOf(q, members)
	}
	for i, leader := range evenLeaders(places, members) {
		if leader == places[i].Leader || c.Context().Err() != nil {
			continue
		}
		if failed := queues[i].Remote().Rearrange(queue.Rearrangement{Lead: leader}); failed != nil && err == nil {
			err = serviceUnavailable("cannot move queue '" + queues[i].Definition().Name + "': " + failed.Error())
		}
	}
	return noContent, err
}

// evenLeaders returns a leader for each queue, such that none could move to a
// node that leads two fewer. Drained nodes get none that can go elsewhere.
func evenLeaders(places []placement, members []broker.Node) []string {
	leaders := make([]string, len(places))
	load := map[string]int{}
	drained := map[string]bool{}
	for _, m := range members {
		drained[m.Name] = m.Drained
	}
	for i, p := range places {
		leaders[i] = p.Leader
		load[p.Leader]++
	}
	for moved := true; moved; {
		moved = false
		for i, p := range places {
			for _, to := range p.onlineVoters {
				from := leaders[i]
				possible := p.State == "running" && !drained[to]
				better := drained[from] || load[from] > load[to]+1
				if possible && better {
					load[from]--
					load[to]++
					leaders[i] = to
					moved = true
				}
			}
		}
	}
	return leaders
}
