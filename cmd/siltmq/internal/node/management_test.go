package node

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestARequestDuringAStopDoesNotPassForDone(t *testing.T) {
	open, stop := context.WithCancel(t.Context())
	stop()
	g := &drainingHandler{open: open, handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was carried out") })}
	w := httptest.NewRecorder()
	if g.ServeHTTP(w, httptest.NewRequest(http.MethodPut, "/api/queues/%2F/q", nil)); w.Code != http.StatusServiceUnavailable {
		t.Errorf("got %d", w.Code)
	}
}
