// Package rabbitmq reads the classic queues in the data directory of a RabbitMQ
// 3.13 or 4.x node. It gets an fs.FS, so it cannot write.
//
// The directory has this shape, where VHOST and QUEUE are hashes of the names:
//
//	msg_stores/vhosts/VHOST/
//	    queues/QUEUE/N.qi           a queue's index: 4,096 entries in the order of delivery
//	    queues/QUEUE/N.qs           the small messages of those entries
//	    msg_store_persistent/N.rdq  the larger ones, shared by the vhost's queues
//	    msg_store_transient/N.rdq   the same, for those that a restart drops
//	quorum/, stream/                named, but not read
//
// Open finds the queues, and Scan walks their indexes and reads the messages
// that are asked for. Whatever cannot be read is a Problem, which costs only
// the messages that it touches.
//
// Memory follows the number of files, the largest message, and the number of
// messages that one vhost has in its shared stores. A size that a file states is
// believed only if a second field agrees with it.
//
// Everything runs on the caller's goroutine.
package rabbitmq
