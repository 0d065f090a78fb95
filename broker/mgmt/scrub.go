package mgmt

import (
	"cmp"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/scrub"
)

// minScrubRate keeps a requested pass from standing in for the scheduled ones for ever.
const minScrubRate = 1 << 10

func (s *Server) scrubRoutes() []route {
	return []route{
		on("GET /api/store/scrub", monitoring, func(c *call) (any, error) { return s.scrubStatus(c), nil }),
		on("POST /api/store/scrub", administrator, s.startScrub),
	}
}

type rotJSON struct {
	VHost    string   `json:"vhost"`
	Name     string   `json:"name"`
	Messages int64    `json:"messages"`
	Segments []uint64 `json:"segments"`
	Reason   string   `json:"reason"`
}

func (s *Server) scrubbed() scrub.Status {
	if s.config.Scrub == nil {
		return scrub.Status{}
	}
	return s.config.Scrub.Status()
}

// scrubStatus names only the queues that the caller sees, and counts the messages of all.
func (s *Server) scrubStatus(c *call) object {
	status := s.scrubbed()
	queues := []rotJSON{}
	for _, f := range status.Findings {
		q, defined := lookup(c, func(state *meta.State) (meta.Queue, bool) { return state.QueueByID(f.Queue) })
		if defined && c.sees(q.VHost) {
			queues = append(queues, rotJSON{VHost: q.VHost, Name: q.Name, Messages: f.Messages, Segments: f.Segments(), Reason: f.Reason})
		}
	}
	return object{
		"node": s.config.NodeName, "interval_seconds": status.Interval.Seconds(), "rate": status.Rate,
		"current": status.Current, "last": status.Last, "damaged_messages": status.Damaged(), "queues": queues,
	}
}

func (s *Server) startScrub(c *call) (any, error) {
	var request struct {
		Rate int64 `json:"rate"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	switch {
	case s.config.Scrub == nil:
		return nil, badRequest("this node has no scrub")
	case cmp.Or(request.Rate, minScrubRate) < minScrubRate:
		return nil, badRequest("'rate' must be at least %d bytes a second", minScrubRate)
	}
	s.log.Info("starting a scrub", "user", c.user.Name)
	return object{"number": s.config.Scrub.Request(request.Rate)}, nil
}
