package shovel

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/link"
)

// parseDynamic reads a parameter's value.
func parseDynamic(value []byte) (*definition, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return nil, errors.New("a shovel must be a JSON object")
	}
	// The protocols explain other keys' faults best. The rest of the prefixed
	// keys come last, and so win over the older names.
	rank := func(key string) int {
		switch {
		case strings.HasSuffix(key, "-protocol"):
			return 0
		case strings.HasPrefix(key, "src-") || strings.HasPrefix(key, "dest-"):
			return 2
		}
		return 1
	}
	keys := slices.Sorted(maps.Keys(fields))
	slices.SortStableFunc(keys, func(a, b string) int { return rank(a) - rank(b) })
	d := newDefinition()
	for _, key := range keys {
		if err := d.set(key, wire.FromJSON(fields[key])); err != nil {
			return nil, fmt.Errorf("%s %w", safeName(key), err)
		}
	}
	return d, d.finish(safeName)
}

// check decides whether a parameter may be set. Permissions in a vhost are
// checked again at every connection.
func (s *Shovels) check(p meta.Parameter) error {
	d, err := parseDynamic(p.Value)
	if err != nil || p.Author == "" {
		return err
	}
	ends := map[string]*end{"src-uri": &d.source, "dest-uri": &d.destination}
	for key, e := range ends {
		if err := link.CheckCertificates(s.broker, p.Author, e.uris); err != nil {
			return fmt.Errorf("%s %w", key, err)
		}
	}
	s.broker.View(func(state *meta.State) {
		for key, e := range ends {
			for _, uri := range e.uris {
				if _, permitted := state.Permission(p.Author, uri.VHost); uri.Local() && !permitted {
					err = fmt.Errorf("%s is in vhost %q of this broker, where user %q has no permissions", key, uri.VHost, p.Author)
				}
			}
		}
	})
	return err
}
