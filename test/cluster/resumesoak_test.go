//go:build soak

package cluster_test

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

var networkFaults = []fault{
	{name: "LeaderCannotSend", nodes: 3, begin: func(r *rig, leader *harness.Broker) func() {
		r.doom(leader)
		for _, other := range r.Others(leader) {
			r.network.hold(leader, other)
		}
		return r.network.heal
	}},
	{name: "LeaderCannotReceive", nodes: 3, begin: func(r *rig, leader *harness.Broker) func() {
		r.doom(leader)
		for _, other := range r.Others(leader) {
			r.network.hold(other, leader)
		}
		return r.network.heal
	}},
	// The publishers on all three nodes count, with the one that lost the leader.
	{name: "PartialPartition", nodes: 3, begin: func(r *rig, _ *harness.Broker) func() {
		r.network.partialPartition()
		return r.network.heal
	}},
}

var kills = []fault{
	{name: "KillQueueLeader", nodes: 3, leader: 1, begin: killLeader},
	{name: "KillLeaderOfAll", nodes: 3, begin: killLeader},
	{name: "KillQueueLeaderOfFive", nodes: 5, leader: 1, begin: killLeader},
	{name: "KillLeaderOfAllOfFive", nodes: 5, begin: killLeader},
}

func killLeader(r *rig, leader *harness.Broker) (restart func()) {
	r.doom(leader)
	leader.Kill()
	return leader.Start
}

func TestSoakConfirmsResumeWhileALinkIsCut(t *testing.T) {
	t.Parallel()
	testResume(t, networkFaults)
}

func TestSoakConfirmsResumeWhileTheLeaderIsDead(t *testing.T) {
	t.Parallel()
	testResume(t, kills)
}
