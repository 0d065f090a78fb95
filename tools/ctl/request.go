package ctl

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/siltmq/siltmq/internal/base/printable"
)

// maxDocument bounds an answer, and a file to import.
const maxDocument = 1 << 30

// An object is a JSON object, with numbers as json.Number.
type object = map[string]any

// path expands a template such as "queues/{vhost}/{queue}?if-empty=true".
func (c *call) path(template string) (path string, err error) {
	path = placeholder.ReplaceAllStringFunc(template, func(name string) string {
		name = strings.Trim(name, "{}")
		if c.values[name] == "" { // it would name another route
			err = fail(exitUsage, "<%s> is empty", name)
		}
		return url.PathEscape(c.values[name])
	})
	return path, err
}

// request sends body, if any, and decodes the answer into into, if any. A body
// of []byte goes as it is.
func (c *call) request(method, template string, body, into any) error {
	path, err := c.path(template)
	if err != nil {
		return err
	}
	payload, encoded := body.([]byte)
	if body != nil && !encoded {
		payload = []byte(jsonText(body))
	}
	status, answer, err := c.roundTrip(method, path, payload)
	if err != nil {
		return err
	}
	if status/100 != 2 {
		return c.refusal(status, answer, template)
	}
	if len(answer) == 0 && method != http.MethodGet {
		return nil
	}
	if into == nil {
		into = new(json.RawMessage)
	}
	decoder := json.NewDecoder(bytes.NewReader(answer))
	decoder.UseNumber()
	if decoder.Decode(into) != nil {
		return fail(exitSoftware, "the server %s does not answer like a broker's HTTP API", c.api.place)
	}
	return nil
}

func (c *call) roundTrip(method, path string, payload []byte) (status int, answer []byte, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	response, err := c.send(ctx, method, path, payload)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = readDocument(response.Body)
	if err != nil {
		return 0, nil, c.api.unreachable(err)
	}
	return response.StatusCode, answer, nil
}

// send returns an answer of any status, whose body is yet to be read.
func (c *call) send(ctx context.Context, method, path string, payload []byte) (*http.Response, error) {
	return c.sendFrom(ctx, method, path, bytes.NewReader(payload))
}

// sendFrom is send for a body that may be too large to hold.
func (c *call) sendFrom(ctx context.Context, method, path string, body io.Reader) (_ *http.Response, err error) {
	if c.api == nil {
		c.api, err = c.locate()
		if err != nil {
			return nil, err
		}
	}
	_ = c.out.Flush() // shows the banner during the wait; Run reports a failure
	r, err := http.NewRequestWithContext(ctx, method, c.api.base+"/"+path, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	if c.has("explanation") {
		r.Header.Set("X-Reason", printable.Text(c.values["explanation"]))
	}
	if login := c.api.login; login != nil {
		password, _ := login.Password()
		r.SetBasicAuth(login.Username(), password)
	}
	response, err := c.api.client.Do(r)
	if err != nil {
		return nil, c.api.unreachable(err)
	}
	return response, nil
}

func readDocument(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(text) > maxDocument {
		return nil, fmt.Errorf("the document is larger than %d bytes", maxDocument)
	}
	return text, err
}

// vhostProbe is a cheap path that any management user may read.
const vhostProbe = "operator-policies/{vhost}"

func (c *call) refusal(status int, answer []byte, template string) error {
	var body struct{ Reason string }
	if json.Unmarshal(answer, &body) != nil || body.Reason == "" {
		code := exitSoftware
		if status >= http.StatusInternalServerError { // as from a proxy whose broker is down
			code = exitUnavailable
		}
		return fail(code, "the server %s answered %d %s", c.api.place, status, http.StatusText(status))
	}
	f := &failure{code: exitSoftware, text: body.Reason, status: status}
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		who := "the request" // over the control socket there is no user
		if user := c.api.login.Username(); user != "" {
			who = `user "` + user + `"`
		}
		f.code = exitRefused
		f.text = fmt.Sprintf("the broker %s refused %s: %s", c.api.place, who, body.Reason)
	case http.StatusServiceUnavailable:
		f.code = exitUnavailable
	case http.StatusNotFound:
		if template == vhostProbe {
			return fail(exitData, "Virtual host '%s' does not exist", c.values["vhost"])
		} else if strings.Contains(template, "{vhost}") {
			return cmp.Or[error](c.get(vhostProbe, nil), f)
		}
	}
	return f
}

func (c *call) get(template string, into any) error {
	return c.request(http.MethodGet, template, nil, into)
}

func (c *call) put(template string, body object) error {
	return c.request(http.MethodPut, template, body, nil)
}

func (c *call) delete(template string) error {
	return c.request(http.MethodDelete, template, nil, nil)
}

// isMissing reports that the object was not found, although its vhost was.
func isMissing(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.status == http.StatusNotFound
}

// ifMissing words the error for a missing object, from a template.
func (c *call) ifMissing(err error, code int, message string) error {
	if isMissing(err) {
		return fail(code, "%s", c.expand(message))
	}
	return err
}

// putting returns an action that sends the named arguments as an object.
func putting(template string, arguments ...string) action {
	return func(c *call) error {
		body := object{}
		for _, name := range arguments {
			body[name] = c.values[name]
		}
		return c.put(template, body)
	}
}

// deleting returns an action that deletes an object, which must be there.
func deleting(template string, code int, missing string) action {
	return func(c *call) error { return c.ifMissing(c.delete(template), code, missing) }
}

// clearing returns an action that deletes an object if it is there.
func clearing(template string) action {
	return func(c *call) error {
		if err := c.delete(template); !isMissing(err) {
			return err
		}
		return nil
	}
}
