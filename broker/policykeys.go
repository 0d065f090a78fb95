package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
)

var policyTargets = []string{"", "all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}

type policyKey struct {
	check func(value any) error
	// operator policies may only set limits.
	operator bool
}

func anything(any) error { return nil }

// policyKeys are the keys that RabbitMQ knows. Those that mean nothing here
// are accepted, so that its definitions load.
var policyKeys = map[string]policyKey{
	alternateExchange:         {check: checkString},
	"dead-letter-exchange":    {check: checkString},
	"dead-letter-routing-key": {check: checkString},
	"message-ttl":             {integerIn(0, maxTTL), true},
	"expires":                 {integerIn(1, maxTTL), true},
	"max-length":              {integerIn(0, math.MaxInt64), true},
	"max-length-bytes":        {integerIn(0, math.MaxInt64), true},
	"overflow":                {oneOf(overflowModes...), true},
	"consumer-timeout":        {check: integerIn(0, maxTTL)},
	"federation-upstream":     {check: checkString},
	"federation-upstream-set": {check: checkString},

	"queue-mode":                    {check: oneOf("default", "lazy")},
	"queue-version":                 {integerIn(1, 2), true},
	"delivery-limit":                {integerIn(math.MinInt64, math.MaxInt64), true},
	"dead-letter-strategy":          {check: oneOf("at-most-once", "at-least-once")},
	"max-in-memory-length":          {integerIn(0, math.MaxInt64), true},
	"max-in-memory-bytes":           {integerIn(0, math.MaxInt64), true},
	"target-group-size":             {integerIn(1, math.MaxInt64), true},
	"queue-leader-locator":          {check: checkString},
	"queue-master-locator":          {check: checkString},
	"initial-cluster-size":          {check: anything},
	"max-age":                       {check: anything},
	"stream-max-segment-size-bytes": {check: anything},
	"stream-filter-size-bytes":      {check: anything},
	"ha-mode":                       {anything, true},
	"ha-params":                     {anything, true},
	"ha-sync-mode":                  {anything, true},
	"ha-sync-batch-size":            {check: anything},
	"ha-promote-on-shutdown":        {check: anything},
	"ha-promote-on-failure":         {check: anything},
}

func checkPolicy(def meta.Policy) error {
	if _, err := match.Compile(def.Pattern); err != nil {
		return err
	}
	if !slices.Contains(policyTargets, def.ApplyTo) {
		return fmt.Errorf("apply-to '%s' is not one of %v", def.ApplyTo, policyTargets[1:])
	}
	var definition map[string]any
	if json.Unmarshal(def.Definition, &definition) != nil || len(definition) == 0 {
		return errors.New("the policy's definition must be an object with at least one key")
	}
	for _, name := range slices.Sorted(maps.Keys(definition)) {
		key, known := policyKeys[name]
		if !known {
			return fmt.Errorf("'%s' is not a policy setting", name)
		}
		if def.Operator && !key.operator {
			return fmt.Errorf("'%s' is not an operator policy setting", name)
		}
		value := definition[name]
		if n, isNumber := value.(float64); isNumber && n == math.Trunc(n) && math.Abs(n) < math.MaxInt64 {
			value = int64(n)
		}
		if err := key.check(value); err != nil {
			return fmt.Errorf("invalid '%s': %w", name, err)
		}
	}
	if definition["federation-upstream"] != nil && definition["federation-upstream-set"] != nil {
		return errors.New("cannot specify federation-upstream and federation-upstream-set together")
	}
	return nil
}
