package mgmt

import (
	"net/http"
	"sync"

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
	for path, perObject := range map[string]bool{"/metrics": false, "/metrics/per-object": true} {
		// The handler costs more to set up than all the rest of a Server.
		scrape := sync.OnceValue(func() http.Handler { return collector.Handler(perObject) })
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
	}
}

func (s *Server) storeMetrics() metrics.Store {
	status := s.config.Store()
	return metrics.Store{
		Stats:          status.Stats,
		Usage:          status.usage(),
		Space:          status.Space,
		LostMessages:   status.LostMessages,
		RebuiltIndexes: status.RebuiltIndexes,
	}
}
