package federation

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// rights is what an upstream's author may publish at the local end. The link
// enforces it, since it connects as the node: no user can feed an internal
// exchange. The zero value allows everything.
type rights struct {
	// refusal says why the author may publish nothing.
	refusal string
	// keys is the pattern of a topic permission, if limitsKeys.
	keys       string
	limitsKeys bool
}

// rightsOf asks of an author what the broker asks of a client that publishes to r.
// It reads the definitions, and not a Session, so that a changed right is a changed plan.
func rightsOf(s *meta.State, author string, r resource, topic bool) rights {
	if author == "" {
		return rights{}
	}
	permission, ok := s.Permission(author, r.vhost)
	if !ok {
		return rights{refusal: fmt.Sprintf("access to vhost '%s' refused for user '%s', who set the upstream", r.vhost, author)}
	}
	exchange := r.name
	if r.kind == meta.KindQueue {
		exchange = "amq.default"
	}
	if write, err := match.CompilePermission(permission.Write); err != nil || !write.Match(exchange) {
		return rights{refusal: fmt.Sprintf("write access to exchange '%s' in vhost '%s' refused for user '%s', who set the upstream", exchange, r.vhost, author)}
	}
	if limit, ok := s.TopicPermission(author, r.vhost, exchange); ok && topic && limit.Write != ".*" {
		return rights{keys: match.ExpandTopic(limit.Write, author, r.vhost), limitsKeys: true}
	}
	return rights{}
}

// keyCheck returns what refuses a message with a key that the author may not
// use, or nil if all are allowed.
func (p *plan) keyCheck() func(*client.Delivery) error {
	if !p.rights.limitsKeys {
		return nil
	}
	allowed, invalid := match.CompilePermission(p.rights.keys)
	permit := func(key []byte) error {
		if invalid == nil && allowed.Match(string(key)) {
			return nil
		}
		return fmt.Errorf("write access to topic %q in exchange '%s' in vhost '%s' refused for user '%s', who set the upstream", key, p.name, p.vhost, p.author)
	}
	var properties wire.Properties
	return func(d *client.Delivery) error {
		if len(d.Exchange) == 0 {
			return nil // exchangeStamp has dropped it
		}
		// The broker refuses properties that do not parse.
		if err := permit(d.Key); err != nil || properties.Parse(d.Properties) != nil {
			return err
		}
		for f, rest, ok := wire.NextField(properties.Headers); ok; f, rest, ok = wire.NextField(rest) {
			if f.Type != 'A' || string(f.Name) != "CC" && string(f.Name) != "BCC" {
				continue
			}
			for key, more, ok := wire.NextElement(f.Value); ok; key, more, ok = wire.NextElement(more) {
				if key.Type != 'S' {
					continue
				}
				if err := permit(key.Value); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
