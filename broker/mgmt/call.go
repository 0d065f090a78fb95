package mgmt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/health"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// maxBody bounds a request's body. Messages and definitions have bounds of their own.
const maxBody = 1 << 20

// call is one request.
type call struct {
	*http.Request
	server   *Server
	response http.ResponseWriter
	// names holds the path's variable segments.
	names   map[string]string
	trusted bool
	user    meta.User
	// principal is read through caller.
	principal access.Principal
	// silent names the members whose share is missing from a list.
	silent []string
	// history is the samples that the request asks for.
	history metrics.Query
	// audit is what a search of the audit asks for.
	audit audit.Query
	// release gives back the memory that the request was charged, if any.
	release func()
}

// status is an answer with no body.
type status int

const noContent status = http.StatusNoContent

func createdIf(created bool) status {
	if created {
		return http.StatusCreated
	}
	return noContent
}

// failure is an error in the form that RabbitMQ's clients parse.
type failure struct {
	status int
	Code   string `json:"error"`
	Reason string `json:"reason"`
}

func (f *failure) Error() string { return f.Reason }

var errNotFound = &failure{status: http.StatusNotFound, Code: "Object Not Found", Reason: "Not Found"}

func badRequest(format string, args ...any) error {
	return &failure{status: http.StatusBadRequest, Code: "bad_request", Reason: fmt.Sprintf(format, args...)}
}

func unauthorized(reason string) error {
	return &failure{status: http.StatusUnauthorized, Code: "not_authorised", Reason: reason}
}

func (c *call) fail(err error) {
	switch broker.KindOf(err) {
	case broker.Refused, broker.NotAllowed:
		err = unauthorized(err.Error())
	case broker.NotFound:
		err = &failure{status: http.StatusNotFound, Code: "not_found", Reason: err.Error()}
	case broker.Invalid, broker.Locked:
		err = badRequest("%v", err)
	}
	f, ok := errors.AsType[*failure](err)
	if status := c.server.config.Health(); !ok && status.Explain(health.Drained) != "" {
		f = &failure{status: http.StatusServiceUnavailable, Code: "unavailable", Reason: err.Error()}
	} else if !ok {
		c.server.log.Error("a management request failed", "method", c.Method, "path", c.URL.Path, "error", err)
		f = &failure{status: http.StatusInternalServerError, Code: "Internal Server Error", Reason: err.Error()}
	}
	// The challenge would open the browser's own dialogue over the UI's login page.
	if f.status == http.StatusUnauthorized && c.Header.Get("X-Requested-With") == "" {
		c.response.Header().Set("WWW-Authenticate", `Basic realm="SiltMQ Management"`)
	}
	c.writeJSON(f.status, f)
}

// withStatus is a JSON answer whose status is not 200.
type withStatus struct {
	status int
	body   any
}

func (c *call) answer(result any) {
	switch result := result.(type) {
	case status:
		c.response.WriteHeader(int(result))
	case withStatus:
		c.writeJSON(result.status, result.body)
	case http.Handler:
		result.ServeHTTP(c.response, c.Request)
	default:
		c.writeJSON(http.StatusOK, result)
	}
}

func (c *call) writeJSON(code int, body any) {
	c.response.Header().Set("Content-Type", "application/json")
	c.response.WriteHeader(code)
	if err := json.NewEncoder(c.response).Encode(body); err != nil {
		c.server.log.Debug("could not answer a management request", "path", c.URL.Path, "error", err)
	}
}

// decode reads the JSON body into v. An empty body leaves v as it is.
func (c *call) decode(v any) error { return c.decodeUpTo(maxBody, nestedWeight, v) }

func (c *call) decodeUpTo(limit, weight int64, v any) error {
	body, err := c.body(limit, weight)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	body, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), body) // it cannot fail
	// The decoder would replace an invalid byte in a payload or a password, and keep
	// it in a policy, whose export could then not be imported.
	if !utf8.Valid(body) {
		return badRequest("the body is not UTF-8")
	}
	err = json.Unmarshal(body, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return badRequest("'%s' cannot be a JSON %s", definitions.FieldName(wrong), wrong.Value)
	} else if ok {
		return badRequest("the body cannot be a JSON %s", wrong.Value)
	} else if err != nil {
		return badRequest("the body is not valid: %v", err)
	}
	return nil
}

func (c *call) flag(name string) bool { return c.URL.Query().Get(name) == "true" }

// inSession gives a handler the caller's session in the path's vhost.
func inSession(handle func(*call, *broker.Session) (any, error)) handler {
	return func(c *call) (any, error) {
		session, err := c.server.broker.ConnectAs(*c.caller(), c.names["vhost"], nil)
		if err != nil {
			return nil, err
		}
		defer session.Close()
		session.ActAs(c.actor())
		return handle(c, session)
	}
}

// view returns what read finds in the definitions.
func view[T any](c *call, read func(*meta.State) T) (result T) {
	c.server.broker.View(func(s *meta.State) { result = read(s) })
	return result
}

// lookup is view for one object that may be missing.
func lookup[T any](c *call, read func(*meta.State) (T, bool)) (result T, found bool) {
	c.server.broker.View(func(s *meta.State) { result, found = read(s) })
	return result, found
}

// shown answers with an object's JSON form, or 404.
func shown[T, J any](c *call, read func(*meta.State) (T, bool), show func(T) J) (any, error) {
	if o, found := lookup(c, read); found {
		return show(o), nil
	}
	return nil, errNotFound
}

// store is put without its condition.
func (c *call) store(o meta.Object, existed bool) (any, error) {
	err := c.editor().Put(o)
	if broker.KindOf(err) == broker.NotFound { // the object refers to it, and is not it
		err = badRequest("%v", err)
	}
	return createdIf(!existed), err
}

func (c *call) remove(o meta.Object) (any, error) {
	existed, err := c.editor().Remove(o)
	if err == nil && !existed {
		err = errNotFound
	}
	return noContent, err
}
