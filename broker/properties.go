package broker

import (
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// CheckSize refuses a body past the limit, so that a front end need not read it.
func (b *Broker) CheckSize(body uint64) error {
	if limit := b.config.Limits.MaxMessageSize; body > uint64(limit) {
		return errorf(Invalid, "message size %d is larger than configured max size %d", body, limit)
	}
	return nil
}

// readProperties checks m's properties and fills in what they imply. It returns the
// array of the CC header. The properties stay the client's bytes unless they
// hold a BCC header or ask for a direct reply.
func (p *Publisher) readProperties(channel *Channel, m *queue.Message) (copies []byte, err error) {
	props := &p.properties
	if err := message.Parse(&m.Content, props); err != nil {
		return nil, err
	}
	if err := p.session.broker.CheckSize(uint64(len(m.Body))); err != nil {
		return nil, err
	}
	m.Persistent = props.DeliveryMode == wire.Persistent
	m.Priority = props.Priority
	m.TTL = queue.Unlimited
	if props.Flags&(wire.FlagExpiration|wire.FlagUserID|wire.FlagHeaders|wire.FlagReplyTo) == 0 {
		return nil, nil
	}
	m.TTL, err = message.TTL(props)
	if err != nil {
		return nil, withKind(Invalid, err)
	}
	s := p.session
	namesAnother := props.Flags&wire.FlagUserID != 0 && string(props.UserID) != s.User()
	if namesAnother && !s.principal.MayImpersonate() {
		return nil, errorf(Invalid, "user_id property set to '%s' but authenticated user was '%s'", props.UserID, s.User())
	}

	copies, hidden, rewrite, err := message.SplitKeys(props)
	if err != nil {
		return nil, withKind(Invalid, err)
	}
	m.HiddenKeys = hidden
	if rewrite {
		from := len(p.rewritten)
		p.rewritten = message.AppendFieldsExcept(p.rewritten, props.Headers, "BCC")
		props.Headers = p.rewritten[from:]
	}
	if string(props.ReplyTo) == replyQueue {
		if channel == nil || channel.reply == nil {
			return nil, errorf(Invalid, "fast reply consumer does not exist")
		}
		props.ReplyTo = channel.reply.address
		rewrite = true
	}
	if rewrite {
		from := len(p.rewritten)
		p.rewritten = props.Append(p.rewritten)
		m.Properties = p.rewritten[from:]
		m.Format = envelope.AMQP091
	}
	return copies, nil
}
