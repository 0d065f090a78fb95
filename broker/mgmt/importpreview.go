package mgmt

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// importPreview is what an import would do, if none of its items were refused.
type importPreview struct {
	// New counts the items that do not exist, and Kept those that stay as they are.
	New      int          `json:"new"`
	Kept     int          `json:"kept"`
	Replaced []objectName `json:"replaced"`
	Policies policyEffect `json:"policies"`
	// EndsLogin says that the caller's password would change, or their administrator's tag go.
	EndsLogin bool `json:"ends_login"`
	// Administrators counts those that there would be, among the built-in users.
	Administrators int `json:"administrators"`
}

// previewImport is a route of its own, not an option of the import, which an older node would ignore.
func (s *Server) previewImport(c *call) (any, error) {
	in, err := s.readImport(c)
	if err != nil {
		return nil, err
	}
	var objects []meta.Object
	_, err = in.Apply(func(stage ...meta.Object) ([]error, error) {
		objects = append(objects, stage...)
		return make([]error, len(stage)), nil
	})
	if err != nil {
		return nil, err
	}
	preview := importPreview{Replaced: []objectName{}}
	var policies []meta.Change
	users := map[string]meta.User{}
	s.broker.View(func(state *meta.State) {
		for u := range state.Users() {
			users[u.Name] = u
		}
	})
	for _, o := range objects {
		switch old, exists := lookup(c, func(s *meta.State) (meta.Object, bool) { return s.Current(o) }); {
		case !exists:
			preview.New++
		case reflect.DeepEqual(replaceablePart(old), replaceablePart(o)):
			preview.Kept++
		default:
			preview.Replaced = append(preview.Replaced, describe(o))
		}
		switch o := o.(type) {
		case meta.Policy:
			policies = append(policies, meta.Change{Object: o})
		case meta.User:
			if o.Name == c.user.Name {
				preview.EndsLogin = !isAdministrator(o) || !bytes.Equal(o.PasswordHash, users[o.Name].PasswordHash)
			}
			users[o.Name] = o
		}
	}
	for _, u := range users {
		if isAdministrator(u) {
			preview.Administrators++
		}
	}
	preview.Policies = s.previewPolicies(policies...)
	return preview, nil
}

func isAdministrator(u meta.User) bool { return slices.Contains(u.Tags, string(administrator)) }

// replaceablePart returns what an import can change of o, as decoded JSON, so that spelling makes no difference.
func replaceablePart(o meta.Object) (part any) {
	var shown any
	switch o := o.(type) {
	case meta.VHost:
		shown = definitions.MetadataOf(o)
	case meta.User:
		shown = definitions.UserOf(o)
	case meta.Permission, meta.TopicPermission:
		shown = o
	case meta.Policy:
		shown = definitions.PolicyOf(o)
	case meta.Parameter:
		shown = o.Value
	}
	encoded, _ := json.Marshal(shown) // all of it was read from JSON
	_ = json.Unmarshal(encoded, &part)
	return part
}
