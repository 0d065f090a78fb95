package meta

// MembersParameter is the global parameter in which a cluster lists its nodes.
const MembersParameter = "internal_cluster_members"

// FallbackQueueType is the x-queue-type of queues that name none, unless their
// vhost has a default of its own. Every node has this type.
const FallbackQueueType = "classic"
