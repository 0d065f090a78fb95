package mgmt

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
)

func (s *Server) undoRoutes() []route {
	return []route{
		on("GET /api/deleted-queues", management, listDeletedQueues),
		on("GET /api/deleted-queues/{vhost}", management, listDeletedQueues),
		on("POST /api/deleted-queues/{vhost}/{queue}/undo", management, inSession(undoDeletion)),
		on("DELETE /api/deleted-queues/{vhost}/{queue}", management, inSession(freeDeletedQueue)),
	}
}

// wantsUndo reads ?undoable. It refuses what it does not understand, since to ignore that would cost messages.
func (c *call) wantsUndo() (bool, error) {
	query := c.URL.Query()
	if value := query.Get("undoable"); query.Has("undoable") && value != "true" && value != "false" {
		return false, badRequest("undoable must be true or false")
	}
	return c.flag("undoable"), nil
}

// finality says whether a queue's deletion could be undone. Release 0.1 shows neither field.
type finality struct {
	Undoable bool   `json:"deletion_undoable,omitempty"`
	WhyFinal string `json:"deletion_final_because,omitempty"`
}

func finalityOf(q *broker.Queue) finality {
	reason := q.WhyDeletionIsFinal()
	return finality{Undoable: reason == "", WhyFinal: reason}
}

type deletedQueueJSON struct {
	ID        uint64            `json:"id"`
	VHost     string            `json:"vhost"`
	Name      string            `json:"name"`
	Type      string            `json:"type"`
	Arguments definitions.Table `json:"arguments"`
	Bindings  int               `json:"bindings"`
	depth
	Bytes     figure    `json:"message_bytes,omitempty"`
	DeletedBy string    `json:"deleted_by"`
	DeletedAt time.Time `json:"deleted_at"`
	// State is "restoring" once an undo has begun to move its messages. It has no time limit then.
	State string    `json:"state"`
	Until time.Time `json:"until,omitzero"`
	// TimeLeft is in milliseconds, for those whose clock is wrong.
	TimeLeft *int64 `json:"time_left,omitzero"`
}

func showDeletedQueue(deleted broker.DeletedQueue) deletedQueueJSON {
	def := deleted.Queue.Definition()
	d := deleted.Deletion
	status := deleted.Queue.Status()
	counts := tallyOf(&status)
	item := deletedQueueJSON{
		ID: def.ID, VHost: def.VHost, Name: def.Name, Type: def.Type, Arguments: definitions.QueueOf(def).Arguments, Bindings: len(d.Bindings),
		depth: counts.depth(), Bytes: counts.show(status.ReadyBytes + status.UnackedBytes),
		DeletedBy: d.By, DeletedAt: time.UnixMilli(d.At).UTC(), State: "restoring",
	}
	if d.Until != 0 {
		item.State = "deleted"
		item.Until = time.UnixMilli(d.Until).UTC()
		item.TimeLeft = new(max(time.Until(item.Until).Milliseconds(), 0))
	}
	return item
}

// deletedQueuesIn returns the deleted queues of some vhosts, the latest first.
func (s *Server) deletedQueuesIn(vhosts []string) (found []broker.DeletedQueue) {
	for _, deleted := range slices.Backward(s.broker.DeletedQueues()) {
		if slices.Contains(vhosts, deleted.Queue.Definition().VHost) {
			found = append(found, deleted)
		}
	}
	return found
}

func listDeletedQueues(c *call) (any, error) {
	var items []deletedQueueJSON
	for _, deleted := range c.server.deletedQueuesIn(c.vhosts()) {
		items = append(items, showDeletedQueue(deleted))
	}
	return listed(c, items)
}

// sumDeletedQueues adds up those that have messages on this node.
func (s *Server) sumDeletedQueues(c *call) (sum unlistedJSON) {
	for _, deleted := range s.deletedQueuesIn(c.watchedVHosts()) {
		status := deleted.Queue.Status()
		kept := keptHere(deleted.Queue)
		if status.Ready+status.Unacked+kept.Kept > 0 && s.isStoredHere(deleted.Queue) {
			sum.add(kept)
			sum.Queues++
			sum.Messages += status.Ready + status.Unacked
			sum.Bytes += status.ReadyBytes + status.UnackedBytes
		}
	}
	return sum
}

func deleteUndoably(c *call, session *broker.Session) (any, error) {
	deleted, err := session.DeleteQueueUndoably(c.names["queue"], c.flag("if-unused"), c.flag("if-empty"))
	if err != nil {
		return nil, err
	}
	return showDeletedQueue(deleted), nil
}

// deletionID reads ?id, which chooses among the deleted queues of one name. Without it, zero stands for the last.
func (c *call) deletionID() (uint64, error) {
	query := c.URL.Query()
	if !query.Has("id") {
		return 0, nil
	}
	id, err := strconv.ParseUint(query.Get("id"), 10, 64)
	if err != nil || id == 0 {
		return 0, badRequest("id must be that of a deleted queue, as the list of them shows it")
	}
	return id, nil
}

type missingBindingJSON struct {
	definitions.Binding
	Reason string `json:"reason"`
}

type restoredJSON struct {
	Messages figure               `json:"messages,omitempty"`
	Bindings int                  `json:"bindings"`
	Missing  []missingBindingJSON `json:"missing_bindings"`
	Move     *moveJSON            `json:"move,omitzero"`
}

func undoDeletion(c *call, session *broker.Session) (any, error) {
	id, err := c.deletionID()
	if err != nil {
		return nil, err
	}
	restored, err := session.UndoDeletion(c.names["queue"], id)
	if err != nil {
		return nil, err
	}
	answer := restoredJSON{Bindings: restored.Bindings, Missing: []missingBindingJSON{}}
	if !restored.Uncounted {
		answer.Messages = restored.Messages
	}
	for _, missing := range restored.Missing {
		answer.Missing = append(answer.Missing, missingBindingJSON{Binding: definitions.BindingOf(missing.Binding), Reason: missing.Reason})
	}
	if restored.Move == nil {
		return answer, nil
	}
	answer.Move = new(c.server.showMove(restored.Move))
	return withStatus{status: http.StatusAccepted, body: answer}, nil
}

func freeDeletedQueue(c *call, session *broker.Session) (any, error) {
	id, err := c.deletionID()
	if err != nil {
		return nil, err
	}
	return noContent, session.FreeDeletedQueue(c.names["queue"], id)
}
