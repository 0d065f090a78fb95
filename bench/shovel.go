package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// managementAPI is a broker's HTTP API, with the login kept out of the URL.
type managementAPI struct {
	base, user, password, vhost string
}

// api logs in as the AMQP URL does, unless the HTTP URL has a login of its own.
func (b Broker) api() (*managementAPI, error) {
	if b.HTTPURL == "" {
		return nil, errors.New("a shovel needs --http-url, the address of the management API")
	}
	web, err := url.Parse(b.HTTPURL)
	if err != nil || !isWebURL(web) {
		return nil, errors.New("--http-url is not of the form http://host:port, with special characters in a login percent-encoded")
	}
	amqpURL, _ := url.Parse(b.URL) // checked already
	if web.User == nil && amqpURL.User != nil && amqpURL.Scheme == "amqps" && web.Scheme == "http" {
		return nil, errors.New("--http-url would send the amqps login unencrypted: use https, or give it a login of its own")
	}
	login := cmp.Or(web.User, amqpURL.User, url.User("guest"))
	password, ok := login.Password()
	if !ok {
		password = "guest"
	}
	return &managementAPI{
		base: web.Scheme + "://" + web.Host + strings.TrimRight(web.EscapedPath(), "/"),
		user: login.Username(), password: password, vhost: cmp.Or(strings.TrimPrefix(amqpURL.Path, "/"), "/"),
	}, nil
}

// isWebURL refuses an @ past the host, which ends a password whose start was read as a port.
func isWebURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

var errRefused = errors.New("the management API refused")

func (r *run) shovelRequest(ctx context.Context, method string, body []byte) error {
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	target := r.api.base + "/api/parameters/shovel/" + url.PathEscape(r.api.vhost) + "/" + r.name
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	request.SetBasicAuth(r.api.user, r.api.password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultTransport.RoundTrip(request) // follows no redirect
	if err != nil {
		return fmt.Errorf("cannot reach the management API: %w", err)
	}
	defer response.Body.Close()
	alreadyGone := method == http.MethodDelete && response.StatusCode == http.StatusNotFound
	if response.StatusCode/100 == 2 || alreadyGone {
		return nil
	}
	var refusal struct{ Reason string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 4096)).Decode(&refusal) // the status may be all there is
	return fmt.Errorf("%w with status %d %q", errRefused, response.StatusCode, refusal.Reason)
}

// declareShovel has producers publish to a second queue, which a shovel empties
// into the consumers' queue.
func (r *run) declareShovel(conn *client.Conn, ch *client.Channel) error {
	source := r.name + "-source"
	local := "amqp://" + client.VHostPath(r.api.vhost)
	if err := r.ensureQueue(conn, ch, source); err != nil {
		return err
	}
	r.keys = [][]byte{[]byte(source)}
	definition, _ := json.Marshal(map[string]any{"value": map[string]any{ // cannot fail
		"src-uri": local, "src-queue": source, "dest-uri": local, "dest-queue": r.queues[0],
		"ack-mode": "on-confirm", "src-prefetch-count": r.cfg.Prefetch,
	}})
	err := r.shovelRequest(r.ctx, http.MethodPut, definition)
	// Without an answer the shovel may exist all the same.
	r.madeShovel = !errors.Is(err, errRefused) && !neverConnected(err)
	if err != nil {
		return fmt.Errorf("declaring a shovel: %w", err)
	}
	for deadline := r.now() + r.cfg.Timeout; r.now() < deadline; time.Sleep(pollInterval) {
		answer, err := r.call(r.ctx, ch, &wire.QueueDeclare{Queue: source, Passive: true})
		if err != nil || answer.(*wire.QueueDeclareOk).ConsumerCount > 0 {
			return err
		}
	}
	return fmt.Errorf("the shovel did not start within %v", r.cfg.Timeout)
}

func neverConnected(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

func (r *run) removeShovel(ctx context.Context) error {
	if !r.madeShovel {
		return nil
	}
	if err := r.shovelRequest(ctx, http.MethodDelete, nil); err != nil {
		return fmt.Errorf("could not remove shovel %q: %w", r.name, err)
	}
	return nil
}
