package broker

import (
	"slices"
	"strconv"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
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
	if err := props.Parse(m.Properties); err != nil {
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
	m.TTL, err = ttlOf(props)
	if err != nil {
		return nil, err
	}
	if s := p.session; props.Flags&wire.FlagUserID != 0 && string(props.UserID) != s.User() && !s.principal.MayImpersonate() {
		return nil, errorf(Invalid, "user_id property set to '%s' but authenticated user was '%s'", props.UserID, s.User())
	}

	rewrite := false
	for f, rest, ok := wire.NextField(props.Headers); ok; f, rest, ok = wire.NextField(rest) {
		hidden := string(f.Name) == "BCC"
		switch {
		case !hidden && string(f.Name) != "CC":
		case f.Type != 'A':
			return nil, errorf(Invalid, "invalid message: the %s header is not an array", f.Name)
		case hidden:
			m.HiddenKeys = unmarked(f.Value)
			rewrite = true
		default:
			copies = f.Value
		}
	}
	if rewrite {
		from := len(p.rewritten)
		p.rewritten = appendFieldsExcept(p.rewritten, props.Headers, "BCC")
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
	}
	return copies, nil
}

func ttlOf(props *wire.Properties) (int64, error) {
	if props.Flags&wire.FlagExpiration == 0 {
		return queue.Unlimited, nil
	}
	ttl, err := strconv.ParseInt(string(props.Expiration), 10, 64)
	if err != nil || ttl < 0 || ttl > policy.MaxTTL {
		return queue.Unlimited, errorf(Invalid, "invalid expiration '%s': not a whole number of milliseconds from 0 to %d", props.Expiration, policy.MaxTTL)
	}
	return ttl, nil
}

func appendFieldsExcept(dst, fields []byte, names ...string) []byte {
	for f, rest, ok := wire.NextField(fields); ok; f, rest, ok = wire.NextField(rest) {
		if !slices.ContainsFunc(names, func(name string) bool { return name == string(f.Name) }) {
			dst = append(dst, f.Raw...)
		}
	}
	return dst
}

// resend returns a stored message as its properties describe it. Its time to live starts again.
func resend(content queue.Content) queue.Message {
	var props wire.Properties
	_ = props.Parse(content.Properties) // they were checked when it was published
	ttl, _ := ttlOf(&props)
	return queue.Message{Content: content, TTL: ttl, Priority: props.Priority, Persistent: props.DeliveryMode == wire.Persistent}
}
