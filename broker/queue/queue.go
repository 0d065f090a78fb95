// Package queue is the contract between the broker's core and its queue types.
// It holds the public names of internal/core/queue, where they are documented.
package queue

import "github.com/siltmq/siltmq/internal/core/queue"

// The types.
type (
	Argument        = queue.Argument
	Batch           = queue.Batch
	Consumer        = queue.Consumer
	ConsumerOptions = queue.ConsumerOptions
	Content         = queue.Content
	Delivery        = queue.Delivery
	Describer       = queue.Describer
	Filter          = queue.Filter
	Found           = queue.Found
	Host            = queue.Host
	Letter          = queue.Letter
	Message         = queue.Message
	Mode            = queue.Mode
	Outcome         = queue.Outcome
	OverflowMode    = queue.OverflowMode
	Page            = queue.Page
	Placement       = queue.Placement
	Placer          = queue.Placer
	Queue           = queue.Queue
	Rearrangement   = queue.Rearrangement
	Reason          = queue.Reason
	Remote          = queue.Remote
	Replica         = queue.Replica
	Search          = queue.Search
	Settings        = queue.Settings
	Settlement      = queue.Settlement
	Shard           = queue.Shard
	Shared          = queue.Shared
	Sink            = queue.Sink
	Stamp           = queue.Stamp
	Status          = queue.Status
	Traits          = queue.Traits
	Turn            = queue.Turn
	Type            = queue.Type
	Window          = queue.Window
)

// The constants.
const (
	Ack              = queue.Ack
	DropHead         = queue.DropHead
	Expired          = queue.Expired
	Independent      = queue.Independent
	NoCredit         = queue.NoCredit
	Overflow         = queue.Overflow
	Reject           = queue.Reject
	RejectPublish    = queue.RejectPublish
	RejectPublishDLX = queue.RejectPublishDLX
	Rejected         = queue.Rejected
	Requeue          = queue.Requeue
	Transaction      = queue.Transaction
	Transfer         = queue.Transfer
	Undeliverable    = queue.Undeliverable
	Unlimited        = queue.Unlimited
	Unseen           = queue.Unseen
)

// The errors.
var (
	ErrCancelled   = queue.ErrCancelled
	ErrDeleted     = queue.ErrDeleted
	ErrExclusive   = queue.ErrExclusive
	ErrInUse       = queue.ErrInUse
	ErrNotEmpty    = queue.ErrNotEmpty
	ErrResharded   = queue.ErrResharded
	ErrUnavailable = queue.ErrUnavailable
)
