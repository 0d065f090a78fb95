package mgmt

import (
	"encoding/json"

	"github.com/siltmq/siltmq/internal/core/definitions"
)

type object = map[string]any

// optional is a string that is null when empty.
type optional string

func (o optional) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(o))
}

// These take the loose spellings of RabbitMQ's clients, as definitions files do.
type (
	tags    = definitions.Tags
	boolean = definitions.Boolean
	integer = definitions.Integer
	table   = definitions.Table
)
