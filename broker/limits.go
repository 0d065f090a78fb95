package broker

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// VHostLimitsComponent is the component of the parameter that holds a vhost's
// limits: a JSON object of "max-connections" and "max-queues".
const VHostLimitsComponent = meta.VHostLimitsComponent

// The names of the limits of vhosts and users. A negative value means none.
const (
	maxConnectionsLimit = "max-connections"
	maxQueuesLimit      = "max-queues"
	maxChannelsLimit    = "max-channels"
)

type vhostLimits map[string]int

func parseVHostLimits(value json.RawMessage, deleted bool) (limits vhostLimits) {
	if deleted || json.Unmarshal(value, &limits) != nil {
		return nil
	}
	return limits
}

// limitReached reports whether one more would pass the named limit, and what that is.
func limitReached(limits map[string]int, name string, used int) (int, bool) {
	limit, set := limits[name]
	return limit, set && limit >= 0 && used >= limit
}

// usage counts what the limits bound. Broker.sessionsMu guards it.
type usage struct {
	connections, channels         int
	vhostConnections              map[*vhost]int
	userConnections, userChannels map[string]int
}

func newUsage() usage {
	return usage{vhostConnections: map[*vhost]int{}, userConnections: map[string]int{}, userChannels: map[string]int{}}
}

func addCount[K comparable](counts map[K]int, key K, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}

func (u *usage) addConnection(s *Session, n int) {
	u.connections += n
	addCount(u.vhostConnections, s.vhost, n)
	addCount(u.userConnections, s.User(), n)
}

func (u *usage) addChannel(s *Session, n int) {
	u.channels += n
	addCount(u.userChannels, s.User(), n)
}

// admitConnection and admitChannel need Broker.mu and Broker.sessionsMu.

func (b *Broker) admitConnection(s *Session) error {
	u := &b.usage
	name := s.vhostName
	if limit := b.config.Limits.MaxConnections; limit > 0 && u.connections >= limit {
		return errorf(NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	}
	if limit, full := limitReached(s.vhost.limits, maxConnectionsLimit, u.vhostConnections[s.vhost]); full {
		return errorf(NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", name, s.User(), limit)
	}
	if limit, full := limitReached(s.principal.Limits(), maxConnectionsLimit, u.userConnections[s.User()]); full {
		return errorf(NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", s.User(), limit)
	}
	u.addConnection(s, 1)
	return nil
}

func (b *Broker) admitChannel(s *Session) error {
	u := &b.usage
	if limit := b.config.Limits.MaxChannels; limit > 0 && u.channels >= limit {
		return errorf(NotAllowed, "number of channels opened on this node has reached the maximum allowed limit of (%d)", limit)
	}
	if limit, full := limitReached(s.principal.Limits(), maxChannelsLimit, u.userChannels[s.User()]); full {
		return errorf(NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", s.User(), limit)
	}
	u.addChannel(s, 1)
	b.totals.ChannelsOpened++
	return nil
}

func checkLimits(limits map[string]int, known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown limit '%s'; the limits are %v", name, known)
		}
	}
	return nil
}

func checkVHostLimits(def meta.Parameter) error {
	var limits map[string]int
	if json.Unmarshal(def.Value, &limits) != nil {
		return errorf(Invalid, "vhost limits must be an object of whole numbers")
	}
	return checkLimits(limits, maxConnectionsLimit, maxQueuesLimit)
}
