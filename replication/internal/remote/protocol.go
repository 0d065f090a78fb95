package remote

import (
	"encoding/json"
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const service = "queues"

// The kinds of message. Those of the per-message path are varints that start
// with the ids of the queue and of its Offer, and the rest are JSON.
const (
	// From a Gateway.
	kindCall   = iota + 1 // a call
	kindBatch             // the request's numbers, mode, settlements, messages
	kindCredit            // consumer, bytes read
	// From a Server.
	kindAnswer     // an answer
	kindUpdates    // a list of updates
	kindStored     // the batch's number, a failure, refused messages
	kindDeliveries // consumer, deliveries
	kindFailed     // a failedBatch
	// From a Gateway.
	kindGoodbye // nothing; the node is stopping for good
	// These four need the feature Bundles. The first three do not start with a queue.
	kindBundle        // a bundle, which the Server holds until kindForget
	kindForget        // a bundle's ID
	kindReplicaBundle // a bundle that only the Server's node's Raft groups will want
	kindPart          // as a kindBatch, but it names its messages in bundles

	// From either, and it needs that feature too.
	kindLane // a token: see lane.go
)

// modeAwaited follows the values of queue.Mode on the wire. It is Independent, with Awaits true.
const modeAwaited = 3

type operation string

const (
	opAttach    operation = "attach"
	opConsume   operation = "consume"
	opCancel    operation = "cancel"
	opPrefetch  operation = "prefetch"
	opActive    operation = "active"
	opEvicted   operation = "evicted"
	opStatus    operation = "status"
	opGet       operation = "get"
	opSearch    operation = "search"
	opPurge     operation = "purge"
	opSeal      operation = "seal"
	opUnseal    operation = "unseal"
	opRearrange operation = "rearrange"
	opTurn      operation = "turn"
	// opHurry comes from a Gateway whose call waits behind its batches. Release 0.1 ignores it.
	opHurry operation = "hurry"
	// opDiscarded has a move's deletions counted. Release 0.1 answers it and does nothing.
	opDiscarded operation = "discarded"
	// opPurgeUndoably and opGiveWay are of a queue's past. Release 0.1 does nothing for them either.
	opPurgeUndoably operation = "purge-undoably"
	opGiveWay       operation = "give-way"
)

// call is what a Gateway asks of a queue. It is answered unless its ID is zero.
type call struct {
	ID, Queue         uint64
	OfferID           uint64 `json:"Epoch"`
	Op                operation
	Consumers         []subscription      `json:",omitempty"`
	Seal              uint64              `json:",omitempty"`
	IfUnused, IfEmpty bool                `json:",omitempty"`
	Rearrangement     queue.Rearrangement `json:",omitzero"`
	Search            *queue.Search       `json:",omitempty"`
	Generation        uint64              `json:",omitempty"`
	Tenure            *Tenure             `json:",omitempty"`
	Count             int64               `json:",omitempty"`
	KeepFor           time.Duration       `json:",omitempty"`
	Note              leaving.Note        `json:",omitzero"`
	Share             float64             `json:",omitempty"`
}

// subscription is a consumer or, with ID zero, the holder of what came from Get.
type subscription struct {
	ID        uint64
	Exclusive bool
	Priority  int64
	Prefetch  int
	// Outstanding lists the deliveries that it has and has not settled.
	Outstanding []uint64 `json:"Held"`
	// Served marks the node's latest single active consumer.
	Served bool `json:",omitempty"`
	// sink is set for a Server on the same node that is to wake the client itself.
	sink queue.Sink
}

type answer struct {
	ID uint64
	failure
	Count    int64               `json:",omitempty"`
	Report   *report             `json:",omitempty"`
	Delivery *queue.Delivery     `json:",omitempty"`
	Page     queue.Page          `json:",omitzero"`
	Turn     queue.Turn          `json:",omitzero"`
	Purge    queue.UndoablePurge `json:",omitzero"`
	Note     leaving.Note        `json:",omitzero"`
}

// failedBatch has the code of a batch's failure. It comes just before the
// kindStored that has only the text, and that is all that release 0.1 reads.
type failedBatch struct {
	Queue, Seq uint64
	failure
}

// update is what a Server says of a queue unasked.
type update struct {
	Queue   uint64
	OfferID uint64 `json:"Epoch"`
	// Term orders the announcements of different nodes.
	Term                 uint64 `json:",omitempty"`
	Announced, Withdrawn bool   `json:",omitempty"`
	Cancelled            uint64 `json:",omitempty"` // a consumer
	Report               *report
	// These are of a single active consumer. Evicted is answered by opEvicted.
	Tenure  *Tenure `json:",omitempty"`
	Evicted bool    `json:",omitempty"`
}

// report is a queue's counts and replicas, which every Gateway keeps a copy of.
type report struct {
	Status    queue.Status
	Starved   bool
	Placement queue.Placement
	// Members are the ids of the nodes in Placement.
	Members []uint64 `json:",omitempty"`
}

func sendJSON(pipe conn, kind uint8, v any) {
	encoded, _ := json.Marshal(v) // these types always encode
	pipe.Send(kind, encoded)
}
