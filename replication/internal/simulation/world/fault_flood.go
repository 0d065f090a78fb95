//go:build simulation

package world

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	floodQueues   = 24
	floodMessages = 64
	floodWords    = 112 << 10 / 8
	// maxGrowth is what all nodes together may gain in heap, of the 168 MiB that a slow peer is owed.
	// The budget of its lane, the tails of the logs and the caches of bundles come to about 110 on five nodes.
	maxGrowth = 128 << 20
)

// At the usual rate most of a flood's bodies go unsampled, and heapOfNodes is off by 8 MiB or more.
func init() { runtime.MemProfileRate = 64 << 10 }

// floodSlowLink sends far more through many queues than a follower can receive, and requires memory to stay bounded.
func floodSlowLink(a *actor) {
	if a.flooded {
		slowLinks(a) // a flood is dear, and a second one tells nothing new
		return
	}
	a.flooded = true
	a.await("all replicas to vote", a.whole)
	s, slow := a.aimAtPair()
	h := a.newHistory()
	h.excuse = func(*message) string { return "x-max-length dropped it" }
	requests := []wire.Method{&wire.ConfirmSelect{}}
	var deletions []wire.Method
	for i := range floodQueues {
		name := fmt.Sprint("flood.", i)
		requests = append(requests, quorumQueue(name, wire.Table{"x-max-length": int64(1)}))
		deletions = append(deletions, &wire.QueueDelete{Queue: name})
	}
	publisher := a.connectWith(s.node, "/", requests...)
	if publisher == nil {
		a.fail("a whole cluster refused to declare queues")
	}
	before, _ := heapOfNodes()
	a.note("%s floods %s, which receives 256 KiB a second on each connection", s.name, slow.name)
	a.net.Throttle(s.name, slow.name, 256<<10)
	for range floodMessages {
		batch := make([]*message, floodQueues) // one for each, since a fanout would send its body once
		for i := range batch {
			batch[i] = a.newMessage(h, "", fmt.Sprint("flood.", i))
			batch[i].words = floodWords
		}
		a.within(patience, "confirm of a flood", func() bool {
			publisher.publish(batch...)
			return publisher.awaitConfirms()
		})
	}
	after, largest := heapOfNodes()
	a.note("the heap grew by %d MiB", (after-before)>>20)
	if after-before > maxGrowth {
		a.fail("memory is not bounded: a slow peer made the heap grow by %d MiB, most of it in %s", (after-before)>>20, largest)
	}
	publisher.close()
	a.request("/", deletions...)
	a.heal()
	a.sleep(time.Second)
}

// heapOfNodes estimates the live heap without the fake disks, the network and the workloads'
// connections, and names the function that allocated most of it.
func heapOfNodes() (total int64, largest string) {
	runtime.GC()
	runtime.GC() // pools keep their content for one cycle
	n, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*n)
	n, _ = runtime.MemProfile(records, false)
	byFunction := map[string]int64{}
	for _, r := range records[:n] {
		function := firstOwnFunction(r.Stack())
		if r.InUseObjects() == 0 || strings.Contains(function, "/fakedisk.") || strings.Contains(function, "/fakenet.") {
			continue
		}
		if isWorkloadConnection(r.Stack()) {
			continue
		}
		// The profile samples bytes, so it misses most small objects.
		size := float64(r.InUseBytes()) / float64(r.InUseObjects())
		estimate := int64(float64(r.InUseBytes()) / (1 - math.Exp(-size/float64(runtime.MemProfileRate))))
		total += estimate
		byFunction[function] += estimate
		if byFunction[function] > byFunction[largest] {
			largest = function
		}
	}
	return total, largest
}

func firstOwnFunction(stack []uintptr) string {
	frames := runtime.CallersFrames(stack)
	for {
		frame, more := frames.Next()
		if !more || strings.Contains(frame.Function, "/siltmq/") {
			return frame.Function
		}
	}
}

func isWorkloadConnection(stack []uintptr) bool {
	frames := runtime.CallersFrames(stack)
	for {
		frame, more := frames.Next()
		if strings.HasSuffix(frame.Function, "/world.(*world).connect") {
			return true
		}
		if !more {
			return false
		}
	}
}
