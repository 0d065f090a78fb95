package mgmt

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
)

func (s *Server) moveRoutes() []route {
	return []route{
		on("POST /api/queues/{vhost}/{queue}/moves", management, inSession(s.startMove)),
		on("GET /api/moves", management, listMoves),
		on("GET /api/moves/{vhost}", management, listMoves),
		on("GET /api/moves/{vhost}/{id}", management, getMove),
		on("DELETE /api/moves/{vhost}/{id}", management, cancelMove),
	}
}

type moveJSON struct {
	ID          string            `json:"id"`
	VHost       string            `json:"vhost"`
	Queue       string            `json:"queue"`
	Action      broker.MoveAction `json:"action"`
	Destination string            `json:"destination,omitzero"`
	Filter      map[string]string `json:"filter"`
	Limit       int64             `json:"limit,omitzero"`
	Rate        int64             `json:"rate,omitzero"`
	DryRun      bool              `json:"dry_run"`
	User        string            `json:"user"`
	Node        string            `json:"node"`
	State       broker.MoveState  `json:"state"`
	Error       string            `json:"error,omitzero"`
	Started     time.Time         `json:"started_at"`
	Ended       time.Time         `json:"ended_at,omitzero"`
	Total       int64             `json:"total"`
	Scanned     int64             `json:"scanned"`
	Moved       int64             `json:"moved"`
	Skipped     int64             `json:"skipped"`
	Damaged     int64             `json:"damaged"`
	// Destinations is of replays.
	Destinations map[string]int64 `json:"destinations,omitempty"`
	rewindJSON
}

func (s *Server) showMove(m *broker.MoveStatus) moveJSON {
	return moveJSON{
		ID: m.ID, VHost: m.VHost, Queue: m.Queue, Action: m.Action, Destination: m.Destination, Filter: showFilter(&m.Filter),
		Limit: m.Limit, Rate: m.Rate, DryRun: m.DryRun, User: m.User, Node: s.config.NodeName, State: m.State, Error: m.Error,
		Started: m.Started.UTC(), Ended: m.Ended.UTC(), Total: m.Total, Scanned: m.Scanned, Moved: m.Moved, Skipped: m.Skipped, Damaged: m.Damaged,
		Destinations: m.Destinations, rewindJSON: showRewind(m),
	}
}

// parseMove refuses whatever it does not understand,
// since a lost filter, limit or dry_run would cost messages.
func parseMove(c *call) (request broker.MoveRequest, err error) {
	if c.URL.RawQuery != "" {
		return request, badRequest("a move takes its settings from the body, not from the query")
	}
	var body map[string]json.RawMessage
	if err := c.decode(&body); err != nil {
		return request, err
	}
	var filter object
	var past pastSelection
	fields := map[string]any{
		"action": &request.Action, "destination": &request.Destination, "filter": &filter,
		"limit": &request.Limit, "rate": &request.Rate, "dry_run": &request.DryRun,
		"to": &past.since, "left_as": &past.leftAs, "purge": &past.purge,
	}
	for _, name := range slices.Sorted(maps.Keys(body)) {
		field, known := fields[name]
		if !known {
			return request, badRequest("'%s' is not known; a move takes action, destination, filter, limit, rate and dry_run, and a rewind also to, left_as and purge", name)
		}
		if bytes.Equal(body[name], []byte("null")) || json.Unmarshal(body[name], field) != nil {
			return request, badRequest("'%s' cannot be %.40s", name, body[name])
		}
		if n, isNumber := field.(*int64); isNumber && *n < 1 {
			return request, badRequest("%s must be at least 1; leave it out for no bound", name)
		}
	}
	request.Queue = c.names["queue"]
	request.Past, err = past.forMove(request.Action)
	if err != nil {
		return request, err
	}
	if request.Action == broker.MoveRewind && body["destination"] != nil && request.Destination == "" {
		return request, badRequest("the destination is empty; leave it out to rewind into the queue itself")
	}
	request.Filter, err = parseFilter(filter)
	return request, err
}

func (s *Server) startMove(c *call, session *broker.Session) (any, error) {
	request, err := parseMove(c)
	if err != nil {
		return nil, err
	}
	started, err := session.StartMove(request)
	return withStatus{status: http.StatusAccepted, body: s.showMove(&started)}, err
}

// ownMoves returns those of this node that the path names and the caller sees.
func (c *call) ownMoves() (shown []moveJSON) {
	vhosts := c.vhosts()
	id, named := c.names["id"]
	for _, m := range c.server.broker.Moves() {
		if slices.Contains(vhosts, m.VHost) && (!named || m.ID == id) {
			shown = append(shown, c.server.showMove(&m))
		}
	}
	return shown
}

func listMoves(c *call) (any, error) {
	moves := gatherAll(c, movesTopic)
	slices.SortStableFunc(moves, func(a, b moveJSON) int { return a.Started.Compare(b.Started) })
	return listed(c, moves)
}

func getMove(c *call) (any, error) {
	if own := c.ownMoves(); own != nil {
		return own[0], nil
	}
	shares, silent := gather(c, movesTopic)
	if found := slices.Concat(shares...); len(found) > 0 {
		return found[0], nil
	} else if silent != nil {
		return nil, unanswered(silent)
	}
	return nil, errNotFound
}

// cancellation is one node's answer to a cancel.
type cancellation struct {
	Found   bool
	Refusal string
}

func (c *call) cancelOwnMove() (result cancellation) {
	_, err := inSession(func(c *call, session *broker.Session) (_ any, err error) {
		result.Found, err = session.CancelMove(c.names["id"])
		return nil, err
	})(c)
	if err != nil {
		result.Refusal = err.Error()
	}
	return result
}

func cancelMove(c *call) (any, error) {
	results, silent := gather(c, cancelMoveTopic)
	for _, result := range results {
		if result.Refusal != "" {
			return nil, unauthorized(result.Refusal)
		} else if result.Found {
			return noContent, nil
		}
	}
	if silent != nil {
		return nil, unanswered(silent)
	}
	return nil, errNotFound
}
