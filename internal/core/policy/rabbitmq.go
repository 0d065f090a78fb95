package policy

import (
	"math"
	"strings"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// What is listed here is accepted so that RabbitMQ's definitions load. Nothing
// in the core acts on it.

// rabbitSettings are RabbitMQ's settings that have no meaning here.
var rabbitSettings = []setting{
	{name: "max-age", check: anything, argument: listingTypes, policy: ordinaryPolicy},
	{name: "stream-max-segment-size-bytes", check: anything, argument: listingTypes, policy: ordinaryPolicy},
	{name: "initial-cluster-size", check: anything, argument: listingTypes, policy: ordinaryPolicy},
	{name: "stream-filter-size-bytes", check: anything, policy: ordinaryPolicy},
	{name: "target-group-size", check: IntegerIn(1, math.MaxInt64), policy: anyPolicy},
	{name: "queue-master-locator", check: ShortString, policy: ordinaryPolicy},
	{name: "ha-mode", check: anything, policy: anyPolicy},
	{name: "ha-params", check: anything, policy: anyPolicy},
	{name: "ha-sync-mode", check: anything, policy: anyPolicy},
	{name: "ha-sync-batch-size", check: anything, policy: ordinaryPolicy},
	{name: "ha-promote-on-shutdown", check: anything, policy: ordinaryPolicy},
	{name: "ha-promote-on-failure", check: anything, policy: ordinaryPolicy},
}

// rabbitTypes are RabbitMQ's queue types, each with the apply-to that selects
// it. A policy or a vhost's default may name one even on a node that lacks it.
var rabbitTypes = []struct{ name, applyTo string }{
	{name: meta.FallbackQueueType, applyTo: "classic_queues"},
	{name: "quorum", applyTo: "quorum_queues"},
	{name: "stream", applyTo: "streams"},
}

// applyToSuffix follows the name of any other type in the apply-to that selects it.
const applyToSuffix = "_queues"

// applyToOf returns the apply-to that selects one queue type.
func applyToOf(queueType string) string {
	for _, t := range rabbitTypes {
		if t.name == queueType {
			return t.applyTo
		}
	}
	return queueType + applyToSuffix
}

// typeSelectedBy is the inverse of applyToOf.
func typeSelectedBy(applyTo string) (queueType string, found bool) {
	for _, t := range rabbitTypes {
		if t.applyTo == applyTo {
			return t.name, true
		}
	}
	return strings.CutSuffix(applyTo, applyToSuffix)
}
