package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// alias is a key in the file. RabbitMQ spreads some settings over several keys,
// so each key edits the setting's text.
type alias struct {
	// pattern may end in .NAME, which stands for any name.
	pattern string
	edit    func(edit) (string, error)
	// weak aliases give way to the setting's other keys.
	weak bool
	// lenient aliases were ignored by release 0.1. A file that it took must still
	// be taken, so one that cannot be used gets a warning and not an error.
	lenient bool
}

// edit is one key's change to a setting.
type edit struct {
	name, value string
	current     string
	// first says that no earlier key has touched the setting.
	first bool
}

const anyName = "NAME"

// matchKey returns the part of key that NAME stands for.
func matchKey(pattern, key string) (name string, ok bool) {
	prefix, isFamily := strings.CutSuffix(pattern, anyName)
	if !isFamily {
		return "", key == pattern
	}
	name, ok = strings.CutPrefix(key, prefix)
	return strings.ReplaceAll(name, `\.`, "."), ok && name != ""
}

// same sets the setting to the key's value.
func same(key string) alias {
	return alias{pattern: key, edit: func(e edit) (string, error) { return e.value, nil }}
}

func weak(a alias) alias {
	a.weak = true
	return a
}

func lenient(a alias) alias {
	a.lenient = true
	return a
}

// renaming is same, but translates one of RabbitMQ's words.
func renaming(key, theirs, ours string) alias {
	return alias{pattern: key, edit: func(e edit) (string, error) {
		if strings.EqualFold(e.value, theirs) {
			return ours, nil
		}
		return e.value, nil
	}}
}

// item adds its value to a list.
func item(pattern string) alias {
	return alias{pattern: pattern, edit: func(e edit) (string, error) {
		if e.first {
			return e.value, nil
		}
		return e.current + "," + e.value, nil
	}}
}

// member puts its name in a list or takes it out.
func member(pattern string, keepDefault bool) alias {
	return alias{pattern: pattern, edit: func(e edit) (string, error) {
		var list []string
		if keepDefault || !e.first {
			list = slices.DeleteFunc(splitList(e.current), func(s string) bool { return s == e.name })
		}
		in, err := parseBool(e.value)
		if in {
			list = append(list, e.name)
		}
		return joinList(list), err
	}}
}

// host sets the host of an address, and keeps the port that an earlier key gave.
func host(key, defaultPort string) alias {
	return alias{pattern: key, edit: func(e edit) (string, error) {
		_, port, err := net.SplitHostPort(e.current)
		if e.first || err != nil {
			port = defaultPort
		}
		return e.value + ":" + port, nil
	}}
}

// port sets the port of an address. With no host it means all interfaces, as in RabbitMQ.
func port(key string) alias {
	return alias{pattern: key, edit: func(e edit) (string, error) {
		if _, err := strconv.ParseUint(e.value, 10, 16); err != nil {
			return "", fmt.Errorf("%q is not a port up to 65535", e.value)
		} else if e.first {
			return e.value, nil
		}
		host, _, _ := net.SplitHostPort(e.current)
		return net.JoinHostPort(host, e.value), nil
	}}
}

// absolute sets an Amount that must be a size.
func absolute(key string) alias {
	return alias{pattern: key, edit: func(e edit) (string, error) {
		return e.value, new(Size).UnmarshalText([]byte(e.value))
	}}
}

// relative sets an Amount that must be a share. A bare 2 means twice the memory, and not two bytes.
func relative(key string) alias {
	return alias{pattern: key, edit: func(e edit) (string, error) {
		if _, err := strconv.ParseUint(e.value, 10, 64); err == nil {
			return e.value + ".0", nil
		} else if _, err := strconv.ParseFloat(strings.TrimSuffix(e.value, "%"), 64); err != nil {
			return "", fmt.Errorf("%q is not a share of memory such as 0.6", e.value)
		}
		return e.value, nil
	}}
}
