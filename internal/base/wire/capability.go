package wire

// UncountedRequeue is a capability of SiltMQ's own. If a client announces it to
// a broker that does, what the client leaves unacknowledged on a channel goes
// back without counting towards a delivery limit. Shovels and federation links
// ask for it: that they stop says nothing against a message.
const UncountedRequeue = "siltmq.uncounted_requeue"
