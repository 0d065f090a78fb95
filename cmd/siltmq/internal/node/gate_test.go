package node

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/core/health"
)

func gateOf(reasons ...health.Reason) *gate {
	return newGate(func() health.Status { return health.Status{NotReady: reasons} }, "http")
}

func TestARequestDuringAStopDoesNotPassForDone(t *testing.T) {
	g := gateOf(health.Stopping)
	g.open(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was carried out") }))
	g.shut()
	w := httptest.NewRecorder()
	g.ServeHTTP(w, httptest.NewRequest(http.MethodPut, "/api/queues/%2F/q", nil))
	if w.Code != http.StatusServiceUnavailable || !strings.Contains(w.Body.String(), "stopping") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestOnlyAStuckNodeIsNotLive(t *testing.T) {
	for _, reason := range []health.Reason{health.Starting, health.Stopping, health.Stuck, health.Minority, health.Fenced, health.Drained} {
		for path, passes := range map[string]bool{"/livez": reason != health.Stuck, "/readyz": false} {
			w := httptest.NewRecorder()
			gateOf(reason).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			if (w.Code == http.StatusOK) != passes || !passes && !strings.Contains(w.Body.String(), reason.Explain()) {
				t.Errorf("%s while %s: got %d %s", path, reason, w.Code, w.Body)
			}
		}
	}
}

func TestAClientThatStopsSendingDoesNotHoldUpTheStop(t *testing.T) {
	g := gateOf()
	reading, failed := make(chan struct{}), make(chan error, 1)
	g.open(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(reading)
		_, err := io.ReadAll(r.Body)
		failed <- err
	}))
	server := httptest.NewUnstartedServer(g)
	server.Config.ConnContext = withConn
	server.Start()
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "PUT /api/x HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\n{"); err != nil {
		t.Fatal(err)
	}
	<-reading
	g.shut()
	if <-failed == nil {
		t.Error("half a body passed for whole")
	}
}
