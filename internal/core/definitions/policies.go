package definitions

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// Policy is the JSON form of a meta.Policy.
type Policy struct {
	VHost      string          `json:"vhost,omitempty"`
	Name       string          `json:"name"`
	Pattern    *string         `json:"pattern"`
	ApplyTo    string          `json:"apply-to"`
	Definition json.RawMessage `json:"definition"`
	Priority   Integer         `json:"priority"`
}

// PolicyOf returns the JSON form of p.
func PolicyOf(p meta.Policy) Policy {
	return Policy{
		VHost:      p.VHost,
		Name:       p.Name,
		Pattern:    &p.Pattern,
		ApplyTo:    p.ApplyTo,
		Definition: p.Definition,
		Priority:   Integer(p.Priority),
	}
}

// Object returns the policy that p describes.
func (p *Policy) Object(operator bool) (meta.Policy, error) {
	if p.Pattern == nil {
		return meta.Policy{}, errors.New("a policy needs a pattern")
	}
	return meta.Policy{
		VHost:      p.VHost,
		Name:       p.Name,
		Operator:   operator,
		Pattern:    *p.Pattern,
		ApplyTo:    cmp.Or(p.ApplyTo, "all"),
		Priority:   int(p.Priority),
		Definition: p.Definition,
	}, nil
}

// Parameter is the JSON form of a meta.Parameter.
type Parameter struct {
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

// ParameterOf returns the JSON form of p.
func ParameterOf(p meta.Parameter) Parameter {
	return Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: p.Value}
}
