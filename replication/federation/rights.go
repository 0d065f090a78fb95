package federation

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/message"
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
	limit, isLimited := s.TopicPermission(author, r.vhost, exchange)
	if topic && isLimited && limit.Write != ".*" {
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
	var keys [][]byte
	return func(d *client.Delivery) error {
		if len(d.Exchange) == 0 {
			return nil // exchangeRecorder has dropped it
		}
		if err := permit(d.Key); err != nil {
			return err
		}
		if properties.Parse(d.Properties) != nil {
			return nil // the broker refuses such a message, so its headers route nothing
		}
		keys = keys[:0]
		for f, rest, ok := wire.NextField(properties.Headers); ok; f, rest, ok = wire.NextField(rest) {
			routes := string(f.Name) == "CC" || string(f.Name) == "BCC"
			if routes && f.Type == 'A' {
				keys = message.AppendKeys(keys, f.Value)
			}
		}
		for _, key := range keys {
			if err := permit(key); err != nil {
				return err
			}
		}
		return nil
	}
}
