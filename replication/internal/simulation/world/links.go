//go:build simulation

package world

import (
	"cmp"
	"maps"
	"time"

	"github.com/siltmq/siltmq/broker"
)

// handoverTime is how long a link may run on two nodes: the old runner waits 2 s for its last confirms, and as long to close.
const handoverTime = 4 * time.Second

// watchRunners requires each link of a kind to have one runner.
func (a *actor) watchRunners(kind string) {
	a.spawn(&a.consumers, func(a *actor) {
		sharedSince := map[string]moment{}
		for ; a.group.life.Err() == nil; time.Sleep(500 * time.Millisecond) {
			runners := map[string][]string{}
			for _, n := range a.members() {
				// A paused node runs nothing.
				statuses, _ := inspect(n, time.After(time.Millisecond), func() ([]broker.LinkStatus, error) { return n.broker.Links(kind).Statuses(), nil })
				for _, s := range statuses {
					if s.State == broker.LinkRunning || s.State == broker.LinkBlocked {
						runners[s.Name] = append(runners[s.Name], n.name)
					}
				}
			}
			maps.DeleteFunc(sharedSince, func(link string, _ moment) bool { return len(runners[link]) < 2 })
			for link, nodes := range runners {
				if len(nodes) > 1 {
					sharedSince[link] = cmp.Or(sharedSince[link], a.now())
				}
				if since := sharedSince[link]; since != 0 && a.now()-since > handoverTime {
					a.fail("link %s has had more than one runner since %.3f: %v", link, since.Seconds(), nodes)
				}
			}
		}
	})
}

// obstruct keeps a link from delivering now and then, for long enough that counted retries would use up a delivery limit.
func (a *actor) obstruct(ways ...func(a *actor, obstructed bool)) {
	a.spawn(&a.producers, func(a *actor) {
		for a.pause(25 * time.Second) {
			set := oneOf(a.random, ways...)
			set(a, true)
			a.sleep(7 * time.Second)
			set(a, false)
		}
	})
}
