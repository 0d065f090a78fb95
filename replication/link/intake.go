package link

import "github.com/siltmq/siltmq/internal/base/client"

// copyBudget bounds a pump's copies. Past it the source is not read.
const copyBudget = 32 << 20

// intake gathers the deliveries of one read from the source.
type intake struct {
	chunk *chunk
	// messages are all in chunk, and are not yet counted among its users.
	messages []message
}

// deliver copies a delivery, on the source's reader.
func (p *Pump) deliver(d *client.Delivery) {
	in := &p.intake
	size := contentSize(d)
	if in.chunk != nil && in.chunk.room() < size {
		p.finishChunk()
	}
	if in.chunk == nil {
		in.chunk = newChunk(size)
	}
	in.messages = append(in.messages, in.chunk.add(d))
	if size > chunkSize { // so that an idle link keeps no large chunk
		p.finishChunk()
	}
}

func (p *Pump) finishChunk() {
	p.flushIntake()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intake.chunk.release()
	p.intake.chunk = nil
}

// flushIntake gives the sender what deliver has gathered. It then waits until the
// budget has room, which holds the source back.
func (p *Pump) flushIntake() {
	in := &p.intake
	if len(in.messages) == 0 {
		return
	}
	p.mu.Lock()
	if p.life.Err() == nil { // or else they go back as the connection closes
		p.waiting = append(p.waiting, in.messages...)
		in.chunk.users += len(in.messages)
		p.unacked += len(in.messages)
		for i := range in.messages {
			p.copied += in.messages[i].cost()
		}
		p.reportCounts(0, 0)
	}
	p.mu.Unlock()
	clear(in.messages)
	in.messages = in.messages[:0]
	signal(p.sendable)

	for p.overBudget() {
		select {
		case <-p.room:
		case <-p.Done():
			return
		}
	}
}

func (p *Pump) overBudget() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flow.AckMode == NoAck { // the source has given these up, so a failure would lose them all
		return p.copied >= chunkSize
	}
	return p.copied >= copyBudget
}
