package msgline

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// fieldType is an element of "header_types", or of "fields" or "items" within it.
type fieldType struct {
	Name   any         `json:"name"`
	Type   string      `json:"type"`
	Exact  string      `json:"exact"`
	Scale  json.Number `json:"scale"`
	Fields []fieldType `json:"fields"`
	Items  []fieldType `json:"items"`
	// Value is that of a field whose key an earlier one has.
	Value any `json:"value"`
}

// appendFields appends a table's fields as AMQP encodes them: those that have
// types, in that order, and then the others by name. A type whose key has been
// removed from the object is passed over.
func (d *Decoded) appendFields(dst []byte, value any, types []fieldType, depth int) ([]byte, error) {
	object, ok := value.(map[string]any)
	if !ok {
		return nil, mismatch(value, "a table")
	}
	typed := keySet{}
	found := 0
	for i := range types {
		name, err := shortText(types[i].Name)
		if err != nil {
			return nil, fmt.Errorf("a name in header_types: %w", err)
		}
		value, present := object[shown(name)]
		isFirst := typed.add(name)
		switch {
		case isFirst && types[i].Value != nil:
			return nil, fmt.Errorf("%.60q has a value in header_types, which only a repeated name may have", name)
		case !present:
			continue
		case isFirst:
			found++
		default:
			value = types[i].Value
		}
		dst, err = d.appendField(dst, name, value, &types[i], depth)
		if err != nil {
			return nil, err
		}
	}
	if found == len(object) {
		return dst, nil
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if typed[key] {
			continue
		}
		var err error
		dst, err = d.appendField(dst, []byte(key), object[key], d.guess(object[key]), depth)
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (d *Decoded) appendField(dst, name []byte, value any, t *fieldType, depth int) ([]byte, error) {
	err := checkShort(name)
	if err == nil {
		dst = append(dst, byte(len(name)))
		dst = append(dst, name...)
		dst, err = d.appendTyped(dst, value, t, depth)
	}
	if err != nil {
		return nil, within(fmt.Sprintf("%.60q", name), err)
	}
	return dst, nil
}

// within adds a step to the path of a fault, unless the fault is that the path is too long.
func within(step string, err error) error {
	if errors.Is(err, wire.ErrTableDepth) {
		return err
	}
	return fmt.Errorf("%s: %w", step, err)
}

// guess returns the type of a value that has none.
func (d *Decoded) guess(value any) *fieldType {
	d.Guessed = true
	letter := 'V'
	switch v := value.(type) {
	case bool:
		letter = 't'
	case string:
		letter = 'S'
	case []any:
		letter = 'A'
	case json.Number:
		letter = 'd'
		if _, err := signed(v, "", math.MinInt64, math.MaxInt64); err == nil {
			letter = 'l'
		}
	case map[string]any:
		letter = 'F'
		if _, err := text(v); err == nil {
			letter = 'x'
		}
	}
	return &fieldType{Type: typeNames[letter]}
}

// letters is the inverse of typeNames.
var letters = func() map[string]byte {
	byName := map[string]byte{}
	for letter, name := range typeNames {
		if name != "" {
			byName[name] = byte(letter)
		}
	}
	return byName
}()

// appendTyped appends a type's letter and a value, which lies in depth tables and arrays.
func (d *Decoded) appendTyped(dst []byte, value any, t *fieldType, depth int) ([]byte, error) {
	letter, known := letters[t.Type]
	if !known {
		return nil, fmt.Errorf("there is no type %.40q", t.Type)
	}
	dst = append(dst, letter)
	if letter != 'F' && letter != 'A' {
		return appendScalar(dst, letter, value, t)
	}
	if depth == wire.MaxTableDepth {
		return nil, wire.ErrTableDepth
	}
	dst = append(dst, 0, 0, 0, 0)
	start := len(dst)
	var err error
	if letter == 'F' {
		dst, err = d.appendFields(dst, value, t.Fields, depth+1)
	} else {
		dst, err = d.appendItems(dst, value, t.Items, depth+1)
	}
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst, nil
}

func (d *Decoded) appendItems(dst []byte, value any, types []fieldType, depth int) ([]byte, error) {
	items, ok := value.([]any)
	if !ok {
		return nil, mismatch(value, "an array")
	}
	if types != nil && len(types) != len(items) {
		return nil, fmt.Errorf("the array has %d items and header_types has %d; if you edited it, edit or remove its \"items\" there", len(items), len(types))
	}
	for i, item := range items {
		var t *fieldType
		if types != nil {
			t = &types[i]
		} else {
			t = d.guess(item)
		}
		var err error
		dst, err = d.appendTyped(dst, item, t, depth)
		if err != nil {
			return nil, within(fmt.Sprintf("item %d", i), err)
		}
	}
	return dst, nil
}
