package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func wrongType(want string, value any) error {
	return fmt.Errorf("expected %s, got %s", want, wire.TypeName(value))
}

// IntegerIn returns a check for an integer of any width from least to most.
func IntegerIn(least, most int64) func(any) error {
	return func(value any) error {
		n, ok := wire.Int(value)
		switch {
		case !ok:
			return wrongType("integer", value)
		case n < least:
			return fmt.Errorf("%d is less than %d", n, least)
		case n > most:
			return fmt.Errorf("%d is more than %d", n, most)
		}
		return nil
	}
}

// ShortString checks for a string that is short enough to be a name.
func ShortString(value any) error {
	s, ok := value.(string)
	if !ok {
		return wrongType("longstr", value)
	}
	if len(s) > wire.MaxShortString {
		return errors.New("longer than 255 bytes")
	}
	return nil
}

func boolean(value any) error {
	if _, ok := value.(bool); !ok {
		return wrongType("bool", value)
	}
	return nil
}

func oneOf(allowed ...string) func(any) error {
	return func(value any) error {
		if err := ShortString(value); err != nil {
			return err
		}
		if !slices.Contains(allowed, value.(string)) {
			return fmt.Errorf("'%s' is not one of %v", value, allowed)
		}
		return nil
	}
}

func anything(any) error { return nil }
