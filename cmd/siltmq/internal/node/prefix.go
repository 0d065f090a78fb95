package node

import (
	"net/http"
	"net/url"
	"strings"
)

// underPrefix serves handler's routes below prefix. They stay at the root too, for
// probes and for programs from when RabbitMQ's key for the prefix was ignored.
func underPrefix(prefix string, handler http.Handler) http.Handler {
	if prefix == "" {
		return handler
	}
	stripping := http.StripPrefix(prefix, handler)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.EscapedPath(); {
		case path == prefix:
			// The UI's addresses are relative, and would miss the prefix without the slash.
			withSlash := url.URL{Path: prefix + "/", RawQuery: r.URL.RawQuery}
			http.Redirect(w, r, withSlash.String(), http.StatusTemporaryRedirect)
		case strings.HasPrefix(path, prefix+"/"):
			stripping.ServeHTTP(w, r)
		default:
			handler.ServeHTTP(w, r)
		}
	})
}
