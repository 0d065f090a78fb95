package mgmt

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

func (s *Server) dispatch(c *call, routes []route) (any, error) {
	if s.origins.Check(c.Request) != nil {
		return nil, &failure{status: http.StatusForbidden, Code: "forbidden", Reason: "Cross-site request refused"}
	}
	// ServeMux would not do: it takes a segment of "%2F" for a trailing slash,
	// and redirects away from names such as "..".
	segments := strings.Split(strings.TrimSuffix(strings.TrimPrefix(c.URL.EscapedPath(), "/"), "/"), "/")
	for i := range segments {
		segments[i], _ = url.PathUnescape(segments[i]) // EscapedPath is always valid
	}
	var allowed []string
	for i := range routes {
		r := &routes[i]
		c.names = r.match(segments)
		if c.names == nil {
			continue
		}
		headOfGet := r.method == http.MethodGet && c.Method == http.MethodHead
		if r.method != c.Method && !headOfGet {
			allowed = append(allowed, r.method)
			continue
		}
		if err := c.authorize(r.needs); err != nil {
			return nil, err
		}
		var err error
		if c.history, err = parseHistory(c.URL.Query()); err != nil {
			return nil, err
		}
		return r.handle(c)
	}
	if allowed == nil {
		return nil, errNotFound
	}
	slices.Sort(allowed)
	allowed = slices.Compact(allowed)
	c.response.Header().Set("Allow", strings.Join(allowed, ", "))
	return nil, &failure{
		status: http.StatusMethodNotAllowed,
		Code:   "method_not_allowed",
		Reason: "The methods are " + strings.Join(allowed, ", "),
	}
}

// route is one method on one path. A segment such as {name} matches any, and
// a last one of {...} any number.
type route struct {
	method   string
	segments []string
	needs    role
	handle   handler
}

// handler returns a value to send as JSON, a status to send alone, or an
// http.Handler to answer for it.
type handler func(*call) (any, error)

// on makes a route from a pattern such as "GET /api/queues/{vhost}".
func on(pattern string, needs role, handle handler) route {
	method, path, _ := strings.Cut(pattern, " /")
	return route{method: method, segments: strings.Split(path, "/"), needs: needs, handle: handle}
}

func (r *route) match(segments []string) map[string]string {
	pattern := r.segments
	if last := len(pattern) - 1; pattern[last] == "{...}" && len(segments) >= last {
		pattern = pattern[:last]
		segments = segments[:last]
	}
	if len(pattern) != len(segments) {
		return nil
	}
	for i, want := range pattern {
		if !strings.HasPrefix(want, "{") && want != segments[i] {
			return nil
		}
	}
	names := map[string]string{}
	for i, want := range pattern {
		if strings.HasPrefix(want, "{") {
			names[strings.Trim(want, "{}")] = segments[i]
		}
	}
	return names
}
