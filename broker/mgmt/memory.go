package mgmt

import (
	"runtime/metrics"
	"slices"

	"github.com/siltmq/siltmq/broker"
)

var memoryTopic = topic[object]{name: "memory", share: func(*call) object { return memoryBreakdown() }}

// nodeMemory has null for a member that does not answer. RabbitMQ has a string
// then, on which Telegraf drops the series that would say that the node is down.
func nodeMemory(c *call) (any, error) {
	if !slices.ContainsFunc(c.server.members(), func(m broker.Node) bool { return m.Name == c.names["node"] }) {
		return nil, errNotFound
	}
	shares, _ := gather(c, memoryTopic)
	if len(shares) == 0 {
		return object{"memory": nil}, nil
	}
	return object{"memory": shares[0]}, nil
}

// memoryBreakdown divides what the Go runtime holds, which is what counts towards the
// alarm. It has RabbitMQ's names where they fit, and lacks those of Erlang's processes and tables.
func memoryBreakdown() object {
	const classes = "/memory/classes/"
	samples := []metrics.Sample{
		{Name: classes + "total:bytes"},
		{Name: classes + "heap/released:bytes"},
		{Name: classes + "heap/objects:bytes"},
		{Name: classes + "heap/stacks:bytes"},
		{Name: classes + "heap/free:bytes"},
		{Name: classes + "heap/unused:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) uint64 { return samples[i].Value.Uint64() }
	allocated := bytes(0) - bytes(1)
	objects := bytes(2)
	stacks := bytes(3)
	unused := bytes(4) + bytes(5)
	return object{
		"strategy": "allocated", "total": object{"allocated": allocated},
		"heap": objects, "stacks": stacks, "allocated_unused": unused, "other_system": allocated - objects - stacks - unused,
	}
}
