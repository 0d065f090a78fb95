package meta

// MembersParameter is the global parameter in which a cluster lists its nodes.
const MembersParameter = "internal_cluster_members"

// FallbackQueueType is the x-queue-type of queues that name none, unless their
// vhost has a default of its own. Every node has this type.
const FallbackQueueType = "classic"

// ClusterNameParameter is the global parameter that holds the cluster's name.
const ClusterNameParameter = "cluster_name"

// VHostLimitsComponent is the component of the parameter that holds a vhost's limits.
const VHostLimitsComponent = "vhost-limits"
