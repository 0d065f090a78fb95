package broker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

// checkObject validates o. exchangeTypes gathers the exchanges that are about to be
// defined along with it.
func (b *Broker) checkObject(o meta.Object, exchangeTypes map[resource]string) (err error) {
	switch o := o.(type) {
	case meta.VHost:
		err = b.types.CheckDefault(o.DefaultQueueType)
	case meta.Queue:
		if strings.HasPrefix(o.Name, meta.DelayPrefix) {
			return errorf(Invalid, "a queue of delayed messages comes with its exchange")
		}
		return cmp.Or(b.checkQueue(&o), b.checkKeepsShards(o))
	case meta.Exchange:
		err = checkExchange(o)
		if err == nil {
			exchangeTypes[exchangeIn(o.VHost, o.Name)] = route.MatchingKind(o.Type, o.Arguments)
		}
	case meta.Binding:
		err = cmp.Or(b.checkBinding(o, exchangeTypes), b.checkKeepsShards(o))
	case meta.User:
		err = checkUser(o)
	case meta.Permission:
		err = checkPatterns(o.Configure, o.Write, o.Read)
	case meta.TopicPermission:
		err = checkPatterns(match.ExpandTopic(o.Write, o.User, o.VHost), match.ExpandTopic(o.Read, o.User, o.VHost))
	case meta.Policy:
		err = b.types.CheckPolicy(o)
	case meta.Parameter:
		err = b.checkParameter(o)
	}
	if err != nil && KindOf(err) == 0 {
		return withKind(Invalid, err)
	}
	return err
}

func (b *Broker) checkBinding(def meta.Binding, exchangeTypes map[resource]string) error {
	if def.Source == "" || def.ToExchange && def.Destination == "" {
		return errDefaultExchange
	}
	if !def.ToExchange && strings.HasPrefix(def.Destination, meta.DelayPrefix) {
		return errorf(Invalid, "a queue of delayed messages takes no binding")
	}
	kind := exchangeTypes[exchangeIn(def.VHost, def.Source)]
	b.View(func(s *meta.State) {
		if x, ok := s.Exchange(def.VHost, def.Source); ok {
			kind = route.MatchingKind(x.Type, x.Arguments)
		}
	})
	if kind == "" && (def.Source == "amq.headers" || def.Source == "amq.match") { // of a vhost yet to be made
		kind = "headers"
	}
	return route.CheckBinding(kind, def.Key, def.Arguments)
}

func checkUser(def meta.User) error {
	if def.Name == "" {
		return errorf(Invalid, "a user needs a name")
	}
	if _, err := password.NormalizeAlgorithm(def.Algorithm); err != nil {
		return err
	}
	return checkLimits(def.Limits, maxConnectionsLimit, maxChannelsLimit)
}

func checkPatterns(patterns ...string) error {
	for _, pattern := range patterns {
		if _, err := match.CompilePermission(pattern); err != nil {
			return err
		}
	}
	return nil
}

var errMembersParameter = errorf(Invalid, "parameter '%s' is the cluster's own", MembersParameter)

func (b *Broker) checkParameter(def meta.Parameter) error {
	if !json.Valid(def.Value) {
		return fmt.Errorf("the value of parameter '%s' is not JSON", def.Name)
	}
	if def.Component == "" {
		if def.Name == MembersParameter {
			return errMembersParameter
		}
		var name string
		if def.Name == ClusterNameParameter && (json.Unmarshal(def.Value, &name) != nil || name == "") {
			return errorf(Invalid, "the cluster's name must be a string that is not empty")
		}
		return nil
	}
	check := b.components[def.Component]
	if check == nil {
		return fmt.Errorf("component %s not found", def.Component)
	}
	return check(def)
}
