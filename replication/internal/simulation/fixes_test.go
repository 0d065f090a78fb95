package simulation

import (
	"maps"
	"regexp"
	"testing"
)

// A removedFix is a behaviour, with the edits that take it away. The soak test
// requires the simulation to notice, by a violation that matches symptom.
type removedFix struct {
	behaviour string
	symptom   *regexp.Regexp
	edits     []edit
}

// These edits serve more than one behaviour.
var (
	noMarks  = edit{"broker/mark.go", "return q.broker.replicated != nil &&", "return false && q.broker.replicated != nil &&"}
	noRelays = edit{"replication/cluster/relay.go", "if len(relays) == 0 ||", "if true ||"}
)

var removedFixes = []removedFix{
	{"a late deletion with if-empty takes no message", regexp.MustCompile(`^deletion: .* is lost`), []edit{
		noMarks,
		{"broker/deletion.go", "b.whenDecided(err, unseal)", "unseal()"},
	}},
	{"a deleted queue is freed only once an undo has moved all its messages", regexp.MustCompile(`^undo: .* is lost`), []edit{
		{"broker/merge.go", "if status.State == move.Done {", "if true {"},
		{"broker/merge.go", "case status.Ready > 0:", "case false:"},
		{"broker/merge.go", "drained := condition{Empty: true, drained: true}", "drained := condition{}"},
	}},
	{"a change of definitions applies once", regexp.MustCompile(`by a request from before it was declared`), []edit{
		{"replication/cluster/proposals.go", "if !d.Conditional() {", "if true {"},
		{"replication/cluster/proposals.go", "case <-sent.decided:", "case <-time.After(2 * time.Second):\ncontinue\ncase <-sent.decided:"},
	}},
	{"a binding that was answered routes on every node", regexp.MustCompile(`^bindings: .* was (not )?routed`), []edit{
		{"replication/cluster/lease.go", "if needed == 0 ||", "if true ||"},
		{"replication/cluster/leasewait.go", "return c.await(func() bool { return c.leases.hasSpread(index) }, nil, spreadTimeout)", ""},
	}},
	{"an unlogged binding that was answered routes on every node", regexp.MustCompile(`^transient: .* was taken from its owner`), []edit{
		{"replication/cluster/unlogged.go", "outcome == accepted {", "true || outcome == accepted {"},
	}},
	{"a replica with a damaged message goes on voting", regexp.MustCompile(`^cluster: waited .* for (all replicas to vote|the cluster to recover)`), []edit{
		{"internal/storage/ledger/want.go", "return nil, 0, r.want(item.Seq,", "r.damaged.Store(true)\nreturn nil, 0, r.want(item.Seq,"},
	}},
	{"a damaged message is fetched from a replica that has it intact", regexp.MustCompile(`is lost`), []edit{
		{"replication/multiraft/mend.go", "if answer.Holding == ledger.Intact {", "if answer.Holding == ledger.Intact {\nanswer.Holding = ledger.Absent\n} else if false {"},
	}},
	{"a deposed leader expires no queue", regexp.MustCompile(`^expiry: .* in use when it expired`), []edit{
		noMarks,
		{"broker/deletion.go", "if q.broker.holdsLease() {", "if true {"},
		{"replication/quorum/leader.go", "if err != nil || !ifUnused && !ifEmpty {", "if true {"},
		{"replication/internal/remote/calls.go", "&& !s.awaitLease() {", "&& false {"},
	}},
	{"a standby does not start beside the single active consumer", regexp.MustCompile(`broke its key's order`), []edit{
		{"replication/internal/remote/offer.go", "o.tenures = newTenureState(backend)", ""},
		{"internal/core/dispatch/leader.go", "if hasRival && l.active.credit.Unsettled() > 0 && (c != nil || l.state == running) {", "hasRival = hasRival && l.state != running\nif false {"},
	}},
	{"a leader with a hung disk is replaced", regexp.MustCompile(`^service: no `), []edit{
		{"replication/cluster/progress.go", "stuck := loopStuck || syncStuck", "stuck := false"},
	}},
	{"a link has one runner", regexp.MustCompile(`has had more than one runner`), []edit{
		noRelays,
		{"replication/cluster/jobs.go", "if !current.Features.Has(feature.Leases) {", "if true || !current.Features.Has(feature.Leases) {"},
	}},
	{"a node that cannot reach a leader relays through another", regexp.MustCompile(`^service: no `), []edit{noRelays}},
	{"a link that retries spends no delivery limit", regexp.MustCompile(`^(shovel|federation): .* is lost`), []edit{
		{"replication/link/attempt.go", "UncountedRequeue: true", "UncountedRequeue: false"},
		{"replication/link/settle.go", "p.park(m)", "p.end(m.refusal.cause)\np.park(m)"},
	}},
	{"a snapshot brings the past", regexp.MustCompile(`replicas to agree|is not in the past`), []edit{
		{"internal/storage/ledger/catchup.go", "items = append(items, *item)", "if !r.lane.IsKept(item.Seq) {\nitems = append(items, *item)\n}"},
	}},
	{"a replica fetches what it lacks for a rewind", regexp.MustCompile(`replicas to agree|^rewind: .* is lost`), []edit{
		{"internal/storage/ledger/apply.go", "if o.fetches && o.noteLack(first, plan) {", "if false {"},
	}},
	{"one budget bounds what waits for a slow peer", regexp.MustCompile(`memory is not bounded`), []edit{
		{"replication/multiraft/outbox.go", "dataBudget = 32 << 20", "dataBudget = 1 << 30"},
	}},
}

// This is quick, so that whoever changes the text learns of it at once.
func TestRemovedFixesStillApply(t *testing.T) {
	sources := readSources(t)
	for _, fix := range removedFixes {
		t.Run(fix.behaviour, func(t *testing.T) { applyEdits(t, maps.Clone(sources), fix.edits) })
	}
}
