package bench

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	batchBytes = 256 << 10 // about what a producer writes at once
	framing    = 100       // about what frames add to a body
	confirmed  = -1        // in producer.sent
)

// producer is one publishing connection. Message n has the confirm tag n+1.
type producer struct {
	*run
	id    uint32
	quota uint64  // messages to publish
	gap   float64 // ns between scheduled sends, or 0 at an unlimited rate
	burst uint64  // messages that are due together
	phase float64 // ns before the first, so that producers take turns
	batch batch

	// sent is a ring of send times in µs. The slots from floor to issued belong
	// to the reader, and the rest to the publisher.
	sent   []int64
	issued atomic.Uint64
	floor  atomic.Uint64
	room   chan struct{} // signals that floor has risen

	// The reader's state for the current read.
	oldest    uint64 // the lowest unconfirmed message
	confirms  int64
	readAt    time.Duration
	latencies samples
}

func newProducer(r *run, index int) *producer {
	p := &producer{run: r, id: (r.firstID + uint32(index)) & mask24, quota: math.MaxUint64, room: make(chan struct{}, 1)}
	// The ring's size is the next power of two, so that slot needs no division.
	p.sent = make([]int64, 1<<bits.Len(uint(max(r.cfg.ConfirmWindow-1, 0))))
	producers := int64(r.cfg.Producers)
	if r.cfg.Messages > 0 {
		p.quota = uint64((r.cfg.Messages + producers - 1 - int64(index)) / producers)
	}
	if r.cfg.Rate > 0 {
		p.burst = uint64(max(r.cfg.Burst, 1))
		step := float64(time.Second) / float64(r.cfg.Rate)
		p.gap = step * float64(producers)
		p.phase = step * float64(index) * float64(p.burst)
	}
	return p
}

func (p *producer) connect(name string) error {
	s, err := p.open(name, client.Handler{Confirm: p.confirm, EndOfRead: p.endOfRead})
	if err != nil {
		return err
	}
	p.batch = s.newBatch()
	if p.cfg.ConfirmWindow > 0 {
		err = p.request(s, &wire.ConfirmSelect{})
	}
	return err
}

func (p *producer) slot(n uint64) *int64 { return &p.sent[n&uint64(len(p.sent)-1)] }

func (p *producer) scheduled(n uint64) time.Duration {
	return p.began + time.Duration(p.phase+float64(n-n%p.burst)*p.gap)
}

// due counts the messages that are scheduled before the deadline.
func (p *producer) due() uint64 {
	return p.burst * uint64(max(math.Ceil((float64(p.cfg.Duration)-p.phase)/(p.gap*float64(p.burst))), 0))
}

// publish sends batches until the quota or the time is used up. At a fixed rate
// it goes into overtime for what was due, or a stall at the end would not show.
func (p *producer) publish() error {
	timer, err := newPreciseTimer()
	if err != nil {
		return fmt.Errorf("creating a timer: %w", err)
	}
	defer timer.Close()
	body := make([]byte, p.cfg.Size)
	perBatch := uint64(max(batchBytes/(len(body)+framing), 1))
	window := uint64(p.cfg.ConfirmWindow)
	if p.cfg.Driver == libraryDriver {
		perBatch = 1
	}
	for next := uint64(0); next < p.quota && p.ctx.Err() == nil; {
		now := p.now()
		if now >= p.deadline {
			if p.gap == 0 {
				break
			}
			p.quota = max(min(p.quota, p.due()), next)
			if next == p.quota || now-p.deadline >= p.cfg.overtime() {
				p.unsent.Add(p.quota - next)
				break
			}
		}
		end := min(next+perBatch, p.quota)
		if p.gap > 0 {
			if early := p.scheduled(next) - now; early > 0 {
				// Each sleep is short, so that the end of the run is noticed.
				if err := timer.sleep(min(early, 50*time.Millisecond)); err != nil {
					return fmt.Errorf("waiting on a timer: %w", err)
				}
				continue
			}
			// The batch ends with the last burst that is due.
			burstStart := next - next%p.burst
			overdue := uint64(float64(now-p.scheduled(next)) / p.gap)
			end = min(end, burstStart+p.burst*(1+overdue/p.burst))
		}
		if window > 0 {
			end = min(end, p.floor.Load()+window)
		}
		if end == next {
			select {
			case <-p.room:
			case <-p.ctx.Done():
			}
			continue
		}
		if err := p.send(next, end, now, body); err != nil {
			return err
		}
		next = end
	}
	return nil
}

// send writes messages first to end as one batch. At a fixed rate each is
// stamped with the time it was due, so that a stall counts against all it delays.
func (p *producer) send(first, end uint64, now time.Duration, body []byte) error {
	s := stamp{producer: p.id, sent: now.Microseconds()}
	key := int(first % uint64(len(p.keys)))
	for s.sequence = first; s.sequence < end; s.sequence++ {
		if p.gap > 0 {
			s.sent = p.scheduled(s.sequence).Microseconds()
		}
		*p.slot(s.sequence) = s.sent
		s.fill(body, p.noise)
		if err := p.batch.Publish(p.exchange, p.keys[key], false, p.properties, body); err != nil {
			return err
		}
		key++
		if key == len(p.keys) {
			key = 0
		}
	}
	p.tally.publish(int64(end - first))
	if p.cfg.ConfirmWindow > 0 {
		p.issued.Store(end)
		return p.batch.Flush()
	}
	err := p.batch.Flush()
	if err == nil {
		p.tally.settle(int64(end-first), nil, p.now())
	}
	return err
}

func (p *producer) confirm(tag uint64, multiple, ack bool) {
	issued := p.issued.Load()
	if multiple && tag == 0 { // the protocol's way to say all
		tag = issued
	}
	switch {
	case !ack:
		p.fail(errors.New("the broker refused a message with basic.nack"))
		return
	case tag > issued, !multiple && (tag <= p.oldest || *p.slot(tag - 1) == confirmed):
		p.fail(fmt.Errorf("the broker confirmed tag %d, which was not waiting for a confirm", tag))
		return
	}
	if p.confirms == 0 {
		p.readAt = p.now()
	}
	n := tag - 1
	now := p.readAt.Microseconds()
	if multiple {
		n = p.oldest
	}
	for ; n < tag; n++ {
		if sent := p.slot(n); *sent != confirmed {
			p.latencies.add(now - *sent)
			*sent = confirmed
			p.confirms++
		}
	}
	for p.oldest < issued && *p.slot(p.oldest) == confirmed {
		p.oldest++
	}
}

func (p *producer) endOfRead() {
	if p.confirms == 0 {
		return
	}
	p.floor.Store(p.oldest)
	select {
	case p.room <- struct{}{}:
	default:
	}
	p.tally.settle(p.confirms, p.latencies, p.readAt)
	p.confirms = 0
	p.latencies = p.latencies[:0]
}
