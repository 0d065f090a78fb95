package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Queue is what the examining node knows of a queue.
type Queue struct {
	VHost, Name string
	// Node is its home or leader, and Serves says that clients can use it.
	Node   string
	Serves bool
	// Members are the nodes of a quorum queue's replicas, and Voting those that
	// run and vote. Majority is how many must vote.
	Members, Voting []string
	Majority        int
	Replicated      bool
	// SizeChosen says that its number of replicas was asked for.
	SizeChosen bool

	Ready     int64
	Consumers int
	// Drains says that messages leave it with no consumer: they are polled, or go on when they expire.
	Drains bool
	// OldestAge is zero if it is not known.
	OldestAge time.Duration
	// KeptBytes are in the messages that have left it, and are kept for a rewind or an undo.
	KeptBytes int64
}

// keptOn adds up the queues' KeptBytes on one node.
func (e *exam) keptOn(node string) (bytes int64) {
	for i := range e.Queues {
		if q := &e.Queues[i]; q.Node == node || slices.Contains(q.Members, node) {
			bytes += q.KeptBytes
		}
	}
	return bytes
}

// usualReplicas is the fewest that outlast the loss of a node.
const usualReplicas = 3

func (e *exam) checkQueue(q *Queue) {
	add := func(severity Severity, code, what, advice string) {
		summary := fmt.Sprintf("Queue '%s' in vhost '%s' %s.", q.Name, q.VHost, what)
		e.add(Finding{Severity: severity, Code: code, Node: q.Node, VHost: q.VHost, Name: q.Name, Summary: summary, Advice: advice})
	}
	missing := slices.DeleteFunc(slices.Clone(q.Members), func(node string) bool { return slices.Contains(q.Voting, node) })
	switch {
	case !q.Serves && !q.Replicated:
		add(Critical, "queue_down", "is down with its node, "+q.Node, "Bring that node back. This queue has no other copy.")
		return
	case !q.Serves && len(q.Voting) < q.Majority && len(missing) > 0:
		add(Critical, "queue_down", "has no leader, since it lacks its replicas on "+strings.Join(missing, " and "),
			"Bring those nodes back. If they are lost for good, \"siltmq ctl forget_cluster_node --force\" goes on without them.")
		return
	case !q.Serves:
		add(Critical, "queue_down", "has no leader", "An election takes about a second. If this lasts, read the logs of the nodes that hold its replicas.")
		return
	case len(missing) > 0:
		what := fmt.Sprintf("has %d of its %d replicas in service, and lacks %s", len(q.Voting), len(q.Members), strings.Join(missing, " and "))
		if len(q.Voting) == q.Majority {
			what += "; one more loss stops it"
		}
		add(Warning, "queue_at_risk", what, "Bring those nodes back, or let their replicas catch up, before you stop another node.")
	case len(q.Members) > 0 && len(q.Members) < min(usualReplicas, len(e.Nodes)) && !q.SizeChosen:
		add(Warning, "queue_at_risk", "has only "+count(len(q.Members), "replica")+", so the loss of one node stops it",
			"Give it more with \"siltmq ctl add_member\" or \"siltmq ctl grow\".")
	}
	if q.Ready > 0 && q.Consumers == 0 && !q.Drains && q.OldestAge >= e.UnconsumedAfter {
		what := "has no consumer, and " + count(q.Ready, "message") + " waiting"
		if q.OldestAge >= time.Second {
			what += fmt.Sprintf(", the oldest for %v", q.OldestAge.Truncate(time.Second))
		}
		add(Warning, "queue_no_consumer", what, "Start its consumers. If nobody needs it, delete it or give it a length limit, since it fills the disk.")
	}
}

// Link is a shovel or a federation link that is in trouble.
type Link struct {
	// Kind is "Shovel" or "Federation link".
	Kind, VHost, Name, Node string
	Error                   string
	// Blocked says that it is connected, and its destination takes no messages.
	Blocked bool
}

func (e *exam) checkLink(l Link) {
	which := fmt.Sprintf("%s '%s'", l.Kind, l.Name)
	if l.VHost != "" {
		which += fmt.Sprintf(" in vhost '%s'", l.VHost)
	}
	f := Finding{
		Severity: Warning, Code: "link_failing", Node: l.Node, VHost: l.VHost, Name: l.Name,
		Summary: which + " is failing: " + l.Error,
		Advice:  "Check its addresses, its user's permissions and the other broker. It tries again by itself, and its messages wait at the source.",
	}
	if l.Blocked {
		f.Summary = which + " is blocked: " + l.Error
		f.Advice = "Look at its destination, which takes no messages, or not all. They wait at the source."
	}
	e.add(f)
}
