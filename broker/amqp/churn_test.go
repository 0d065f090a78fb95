package amqp

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// census counts, for each message, the ways in which it left the queue.
type census struct {
	mu   sync.Mutex
	left map[string]int
}

func (c *census) record(bodies ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, body := range bodies {
		c.left[body]++
	}
}

// visitor is one connection's random use of the queue, on channel 1.
type visitor struct {
	*peer
	random *rand.Rand
	census *census
	held   []heldMessage
}

type heldMessage struct {
	tag  uint64
	body string
}

// request sends m, and takes deliveries until its answer comes.
func (v *visitor) request(m wire.Method) wire.Method {
	v.send(method(1, m))
	for {
		switch answer := receive[wire.Method](v.peer).(type) {
		case *wire.BasicDeliver:
			v.held = append(v.held, heldMessage{tag: answer.DeliveryTag, body: v.body()})
		case *wire.BasicGetOk:
			v.held = append(v.held, heldMessage{tag: answer.DeliveryTag, body: v.body()})
			return answer
		case *wire.ChannelClose, *wire.ConnectionClose:
			v.Fatalf("%v was answered with %+v", m.ID(), answer)
		default:
			return answer
		}
	}
}

// settleSome returns the bodies that it acknowledged.
func (v *visitor) settleSome() (acked []string) {
	var frames []byte
	v.random.Shuffle(len(v.held), func(i, j int) { v.held[i], v.held[j] = v.held[j], v.held[i] })
	n := v.random.IntN(min(len(v.held), 12) + 1)
	for _, m := range v.held[:n] {
		if outcome := v.random.IntN(3); outcome == 0 {
			frames = append(frames, ackOf(1, m.tag)...)
			acked = append(acked, m.body)
		} else {
			frames = wire.AppendNack(frames, 1, m.tag, false, outcome == 1)
		}
	}
	v.held = v.held[n:]
	v.send(frames)
	return acked
}

// visit returns how many messages it purged.
func (v *visitor) visit(publish func() []byte) (purged int) {
	transactional := false
	for range 30 {
		switch tag := strconv.Itoa(v.random.IntN(3)); v.random.IntN(12) {
		case 0, 1:
			v.request(&wire.BasicCancel{ConsumerTag: tag})
			v.request(&wire.BasicConsume{Queue: "q", ConsumerTag: tag})
		case 2:
			v.request(&wire.BasicCancel{ConsumerTag: tag})
		case 3:
			v.request(&wire.BasicQos{PrefetchCount: uint16(v.random.IntN(20)), Global: v.random.IntN(2) == 0})
		case 4:
			v.request(&wire.BasicGet{Queue: "q"})
		case 5:
			v.request(&wire.ChannelClose{})
			v.held = nil
			transactional = false
			call[*wire.ChannelOpenOk](v.peer, 1, &wire.ChannelOpen{})
		case 6:
			if v.random.IntN(8) == 0 {
				purged += int(v.request(&wire.QueuePurge{Queue: "q"}).(*wire.QueuePurgeOk).MessageCount)
			}
		case 7:
			v.request(&wire.TxSelect{})
			transactional = true
			v.settleSome()
			v.request(&wire.TxRollback{})
		default:
			v.send(publish())
			v.census.record(v.settleSome()...)
			if transactional {
				v.request(&wire.TxCommit{})
			}
		}
	}
	v.request(&wire.ChannelFlow{Active: true})
	v.hangUp()
	return purged
}

func TestChurnAccountsForEveryMessage(t *testing.T) {
	r := newRig(t)
	r.declare("letters", nil)
	r.declare("q", wire.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "letters"})
	all := &census{left: map[string]int{}}
	var published, purged [4]int
	var workers sync.WaitGroup
	for worker := range published {
		workers.Go(func() {
			t.Run(fmt.Sprint("worker ", worker), func(t *testing.T) {
				own := *r
				random := rand.New(rand.NewPCG(7, uint64(worker)))
				own.TB = t
				for range 25 {
					v := visitor{peer: own.dial(), random: random, census: all}
					purged[worker] += v.visit(func() (frames []byte) {
						for range 4 {
							published[worker]++
							frames = append(frames, publishes(1, "", "q", fmt.Sprint(worker, "-", published[worker]))...)
						}
						return frames
					})
				}
			})
		})
	}
	workers.Wait()
	r.awaitNoClients()
	acked := len(all.left)
	missing := 0
	r.await("every message to come to rest", func() bool {
		all.record(r.drain("q")...)
		all.record(r.drain("letters")...)
		missing = -len(all.left)
		for worker := range published {
			missing += published[worker] - purged[worker]
		}
		return missing <= 0
	})
	t.Logf("published %v, purged %v, acknowledged %d", published, purged, acked)
	r.is(missing, 0)
	r.holds("q", 0, 0)
	r.is(r.status("q").Consumers, 0)
	for body, times := range all.left {
		if times != 1 {
			t.Errorf("message %s left the queue %d times", body, times)
		}
	}
}
