package node

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/siltmq/siltmq/internal/core/health"
)

// startupGrace is how long a request waits for a starting node, so that a
// script which has just launched one is not refused for a few milliseconds.
const startupGrace = 2 * time.Second

// gate is the handler of an HTTP port for the whole life of a node. It answers
// the probes itself, and passes the rest on while there is an API behind it.
type gate struct {
	health   health.Source
	protocol string
	// opened is closed once api is set.
	opened chan struct{}
	api    http.Handler
	// life is the context of the requests. It ends when the gate is shut.
	life context.Context
	end  context.CancelFunc
	// running is read-locked by each request in the API, so that none outlives the store.
	running sync.RWMutex
}

func newGate(source health.Source, protocol string) *gate {
	g := &gate{health: source, protocol: protocol, opened: make(chan struct{})}
	g.life, g.end = context.WithCancel(context.Background())
	return g
}

func (g *gate) open(api http.Handler) {
	g.api = api
	close(g.opened)
}

// shut ends the requests in the API, waits for them, and refuses later ones.
func (g *gate) shut() {
	g.end()
	g.running.Lock()
	defer g.running.Unlock()
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if g.answerProbe(w, r) || g.passOn(w, r) {
		return
	}
	if g.protocol == "metrics" && strings.HasPrefix(r.URL.Path, "/metrics") {
		registry := prometheus.NewRegistry()
		registry.MustRegister(g.health)
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
		return
	}
	status := g.health()
	reason := cmp.Or(status.Explain(), "The node is "+health.Starting.Explain())
	w.Header().Set("Retry-After", "1")
	writeJSON(w, http.StatusServiceUnavailable, map[string]any{"error": "unavailable", "status": "failed", "reason": reason})
}

// connKey is the key of a request's connection in its context.
type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// passOn reports whether the API took the request.
func (g *gate) passOn(w http.ResponseWriter, r *http.Request) bool {
	select {
	case <-g.opened:
	case <-r.Context().Done():
		return false
	case <-time.After(startupGrace):
		return false
	}
	g.running.RLock()
	defer g.running.RUnlock()
	if g.life.Err() != nil {
		return false
	}
	// Neither a slow client nor a long backup may hold up the stop.
	if conn, known := r.Context().Value(connKey{}).(net.Conn); known {
		defer context.AfterFunc(g.life, func() { _ = conn.Close() })()
	}
	g.api.ServeHTTP(w, r)
	return true
}

// answerProbe reports whether the request was one.
func (g *gate) answerProbe(w http.ResponseWriter, r *http.Request) bool {
	passes := map[string]func(*health.Status) bool{"/livez": (*health.Status).Live, "/readyz": (*health.Status).Ready}[r.URL.Path]
	if passes == nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	if status := g.health(); passes(&status) {
		writeJSON(w, http.StatusOK, map[string]any{"status": "ok"})
	} else {
		writeJSON(w, http.StatusServiceUnavailable, map[string]any{"status": "failed", "reason": status.Explain(), "not_ready": status.NotReady})
	}
	return true
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
