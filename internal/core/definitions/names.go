package definitions

import (
	"errors"
	"strings"

	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	// ProductName is what SiltMQ calls itself in files, the API and metrics.
	ProductName = "SiltMQ"
	// RabbitVersion is the RabbitMQ release whose API and definitions are followed.
	// Tools read it to decide which routes to use.
	RabbitVersion = "4.2.5"
)

// The parameters that files treat specially.
const (
	// ClusterIDParameter is the global parameter that marks a data directory as
	// set up. It is neither imported nor exported.
	ClusterIDParameter = "internal_cluster_id"
	// VHostLimitsName is the name of a vhost's parameter of meta.VHostLimitsComponent.
	VHostLimitsName = "limits"
	// operatorPolicyComponent is where files keep operator policies.
	operatorPolicyComponent = "operator_policy"
)

const queueTypeArgument = "x-queue-type"

// IsInternal reports whether p is the cluster's list of members, or the state of
// a handover or a deletion. Neither files nor the API show those.
func IsInternal(p meta.Parameter) bool {
	isMembers := p.Component == "" && p.Name == meta.MembersParameter
	return isMembers || strings.HasPrefix(p.Component, "internal-")
}

// checkNotReserved refuses the names of queues and exchanges that only the broker may declare.
func checkNotReserved(name string) error {
	if name == "" || strings.HasPrefix(name, "amq.") {
		return errors.New("the empty name and names that start with 'amq.' are reserved")
	}
	return nil
}
