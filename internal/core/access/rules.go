package access

import (
	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Right is one of the three kinds of access to a queue or an exchange.
type Right int

// The rights.
const (
	Configure Right = iota
	Write
	Read
)

func (r Right) String() string { return [...]string{"configure", "write", "read"}[r] }

// Rule matches names. The zero Rule matches none.
type Rule struct {
	// all spares the commonest pattern its matching.
	all     bool
	pattern *match.Pattern
}

func compileRule(expr string) Rule {
	pattern, _ := match.CompilePermission(expr) // one that does not compile grants nothing
	return Rule{all: expr == ".*", pattern: pattern}
}

// Allows reports whether the rule matches a name or a routing key.
func (r *Rule) Allows(name string) bool { return r.all || r.pattern != nil && r.pattern.Match(name) }

// Rules holds a Rule for each Right. It never changes.
type Rules [Read + 1]Rule

// NameRules compiles a permission.
func NameRules(p meta.Permission) *Rules {
	return &Rules{
		Configure: compileRule(p.Configure),
		Write:     compileRule(p.Write),
		Read:      compileRule(p.Read),
	}
}

// TopicRules compiles a topic permission, with its user and vhost filled in.
func TopicRules(p meta.TopicPermission) *Rules {
	return &Rules{
		Write: compileRule(match.ExpandTopic(p.Write, p.User, p.VHost)),
		Read:  compileRule(match.ExpandTopic(p.Read, p.User, p.VHost)),
	}
}
