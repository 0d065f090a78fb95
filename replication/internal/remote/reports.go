package remote

import (
	"reflect"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

func (o *Offer) noteChange() { o.server.changed.Note(o, &o.changed) }

// ReportAll has the next round look at every queue, as it must after a node has come or gone.
func (s *Server) ReportAll() { s.allChanged.Store(true) }

func (o *Offer) report() report {
	return report{Status: o.backend.Status(), Starved: o.backend.Starved(), Placement: o.backend.Placement(), Members: o.backend.Members()}
}

// runReports tells all nodes of the queues whose counts have changed.
func (s *Server) runReports() {
	ticker := time.NewTicker(queue.ReportPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.closing:
			return
		}
		s.sendReports()
	}
}

func (s *Server) sendReports() {
	offers := s.changed.Take(s.allOffers)
	if s.allChanged.Swap(false) {
		offers = append(offers, s.allOffers()...)
	}
	var changes []update
	for _, o := range offers {
		if o.withdrawn.Load() {
			continue
		}
		now := o.report()
		s.mu.Lock()
		answered := o.answered.Swap(false)
		if answered || !now.equal(&o.reported) {
			o.reported = now
			changes = append(changes, update{Queue: o.queueID, OfferID: o.offerID, Report: new(now)})
			o.noteChange() // its followers may still be catching up, and nothing signals that
		}
		s.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for session := range s.sessions {
		session.tell(changes...)
	}
}

// heard returns a report that has just arrived, with the time of that.
func (r *report) heard() report {
	stamped := *r
	stamped.Status.Heard = time.Now()
	return stamped
}

func (r *report) equal(other *report) bool {
	return r.Status == other.Status && r.Starved == other.Starved && reflect.DeepEqual(&r.Placement, &other.Placement)
}
