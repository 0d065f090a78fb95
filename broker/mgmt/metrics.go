package mgmt

import (
	"net/http"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker/internal/metrics"
)

// metricRoutes must be called once. It also fills in the routes of the metrics port.
func (s *Server) metricRoutes() (routes []route) {
	collector := metrics.NewCollector(s.broker, metrics.Config{
		Version:     s.config.Version,
		NodeName:    s.config.NodeName,
		Logger:      s.log,
		Health:      s.config.Health,
		Resources:   s.resourceMetrics,
		Store:       s.storeMetrics,
		Descriptors: s.config.Descriptors,
		Memory:      s.config.Memory,
		Spill:       s.config.Spill,
	})
	for path, handler := range map[string]func() http.Handler{
		"/metrics":            func() http.Handler { return collector.Handler(false) },
		"/metrics/per-object": func() http.Handler { return collector.Handler(true) },
		"/metrics/detailed":   collector.DetailedHandler,
	} {
		scrape := sync.OnceValue(handler) // which costs more to set up than all the rest of a Server
		serve := func(*call) (any, error) { return scrape(), nil }
		routes = append(routes, on("GET "+path, monitoring, serve))
		s.openRoutes = append(s.openRoutes, on("GET "+path, anyone, serve))
	}
	return routes
}

// Metrics returns a handler that serves the metrics, and nothing else, to anyone.
func (s *Server) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, s.openRoutes, false) })
}

func (s *Server) resourceMetrics() metrics.Resources {
	status := s.config.Node()
	return metrics.Resources{
		MemoryUsed:    status.MemoryUsed,
		MemoryLimit:   status.MemoryLimit,
		DiskFree:      status.DiskFree,
		DiskFreeLimit: status.DiskFreeLimit,
		Certificates:  certificateEnds(status.Listeners),
	}
}

// certificateEnds returns when each TLS listener's certificate expires, by protocol.
func certificateEnds(listeners []Listener) map[string]time.Time {
	ends := map[string]time.Time{}
	for _, l := range listeners {
		if l.Certificate != nil {
			ends[l.Protocol] = l.Certificate.NotAfter
		}
	}
	return ends
}

func (s *Server) storeMetrics() metrics.Store {
	status := s.config.Store()
	return metrics.Store{
		Stats:          status.Stats,
		Usage:          status.usage(),
		Space:          status.Space,
		LostMessages:   status.LostMessages,
		RebuiltIndexes: status.RebuiltIndexes,
		Scrub:          s.scrubbed(),
	}
}
