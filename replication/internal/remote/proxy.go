package remote

import (
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// creditBytes is how much a Gateway may hold unread for one consumer.
const creditBytes = 1 << 20

// proxy stands for a consumer on another node. The session's lock guards it.
type proxy struct {
	queue.Consumer
	attachment *attachment
	id         uint64
	// direct is the client itself, if that is on this node and reads from the log (direct.go).
	direct queue.Sink
	// unread counts the bytes that were sent and that the Gateway has not passed on.
	unread int
	ended  bool
}

func (p *proxy) Wake() {
	if p.direct != nil {
		p.direct.Wake()
	} else {
		p.attachment.session.Load().post(p.forward)
	}
}

func (p *proxy) Cancelled() { p.attachment.tellCancelled(p.id) }

// credit notes that the Gateway has passed so many bytes on to its client. p may be nil.
func (p *proxy) credit(read int) {
	if p != nil {
		p.unread -= read
		p.Wake()
	}
}

// forward sends the consumer's deliveries, as far as its credit goes. It runs on the pump.
func (p *proxy) forward() {
	a := p.attachment
	s := p.attachment.session.Load()
	if p.ended || p.unread >= creditBytes {
		return
	}
	s.encoded = varint.Append(s.encoded[:0], a.queueID, a.offerID, p.id)
	empty := len(s.encoded)
	more, err := p.Read(creditBytes/4, func(d *queue.Delivery) {
		s.encoded = appendDelivery(s.encoded, d)
		a.own(d.ID, p)
		p.unread += contentSize(&d.Content)
	})
	if err != nil {
		s.pipe.Close()
	} else if len(s.encoded) > empty {
		a.beforeDelivery()
		s.deliveryLane(a).Send(kindDeliveries, s.encoded)
	}
	if cap(s.encoded) > creditBytes {
		s.encoded = nil
	}
	if more {
		p.Wake()
	}
}

func (p *proxy) end() {
	p.ended = true
	p.Cancel()
	delete(p.attachment.consumers, p.id)
	p.attachment.host.Use(-1)
}
