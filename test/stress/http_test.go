//go:build linux && (tools || soak)

package stress

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// httpRequests is how many each HTTP client makes.
const httpRequests = 5

// largePublish reaches no queue.
var largePublish = sync.OnceValue(func() []byte {
	return fmt.Appendf(nil, `{"routing_key":"nowhere","properties":{},"payload_encoding":"string","payload":%q}`, strings.Repeat("x", 8<<20))
})

var namesShortage = regexp.MustCompile(`(?i)alarm|memory|disk`)

// request makes one on a connection of its own.
func (l *life) request(ctx context.Context, method, path string, body []byte) (status int, answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, l.httpURL+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// get returns a page that must be there.
func (r *run) get(path string) ([]byte, error) {
	status, answer, err := r.life.Load().request(r.ctx, http.MethodGet, path, nil)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("GET %s: %d %.300s", path, status, answer)
	}
	return answer, err
}

func (r *run) getJSON(path string, value any) error {
	answer, err := r.get(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, value)
}

// useHTTP makes the costliest requests that leave the queues as they are.
func (r *run) useHTTP(seed uint64) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	for range httpRequests {
		r.sleep(time.Duration(d.IntN(200)) * time.Millisecond)
		browse := "/api/queues/%2F/" + pick(d, pick(d, r.flows[0].stages...)...).name + "/messages"
		method, path := http.MethodGet, pick(d, "/api/queues", "/api/overview", "/api/definitions", "/api/store", "/metrics/per-object", browse)
		var body []byte
		if d.oneIn(4) {
			method, path, body = http.MethodPost, "/api/exchanges/%2F/amq.direct/publish", largePublish()
		}
		l, floods := r.life.Load(), r.floods.Load()
		status, answer, err := l.request(r.ctx, method, path, body)
		excused := l.killed.Load() || floods%2 == 1 || floods != r.floods.Load()
		switch {
		case err != nil && (excused || body != nil && isHangUp(err)):
		case err != nil:
			r.failf("%s %s: %w", method, path, err)
		case status == http.StatusOK:
		case status == http.StatusServiceUnavailable && (namesShortage.Match(answer) || namesLimit.Match(answer)):
		case status == http.StatusRequestEntityTooLarge && namesLimit.Match(answer):
		default:
			r.failf("%s %s: %d %.300s", method, path, status, answer)
		}
	}
}

// isHangUp is true for what a client may see when it is refused while it still sends.
func isHangUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed)
}
