package config

import (
	"encoding"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/siltmq/siltmq/internal/core/match"
)

// Words for the absence of a listener, of a list's items and of a limit.
const (
	off       = "off"
	none      = "none"
	unlimited = "infinity"
)

// value reads and writes one field of a Config as text.
type value struct {
	// kind names the value in the help.
	kind   string
	get    func() string
	set    func(string) error
	secret bool
}

const boolKind = "bool"

func field[T any](kind string, p *T, format func(T) string, parse func(string) (T, error)) value {
	return value{kind: kind, get: func() string { return format(*p) }, set: func(text string) error {
		v, err := parse(text)
		if err == nil {
			*p = v
		}
		return err
	}}
}

func asIs[T ~string](s T) string { return string(s) }

func text(kind string, p *string) value {
	return field(kind, p, asIs, func(s string) (string, error) { return s, nil })
}

func name(kind string, p *string) value {
	return field(kind, p, asIs, func(s string) (string, error) {
		if s == "" {
			return "", errors.New("it must not be empty")
		}
		return s, nil
	})
}

func shortName(p *string) value {
	return field("name", p, asIs, func(s string) (string, error) {
		if s == "" || len(s) > 255 {
			return "", errors.New("it must have from 1 to 255 bytes")
		}
		return s, nil
	})
}

func password(p *string) value {
	v := field("password", p, asIs, func(s string) (string, error) {
		if s == "" || strings.HasPrefix(s, "encrypted:") {
			return "", errors.New("it must be neither empty nor one of RabbitMQ's encrypted values")
		}
		return s, nil
	})
	v.secret = true
	return v
}

func permission(p *string) value {
	return field("pattern", p, asIs, func(s string) (string, error) {
		_, err := match.CompilePermission(s)
		return s, err
	})
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", off, "no", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is not true or false", s)
}

func boolean(p *bool) value { return field(boolKind, p, strconv.FormatBool, parseBool) }

func oneOf[T ~string](words ...T) func(string) (T, error) {
	return func(s string) (T, error) {
		names := make([]string, len(words))
		for i, word := range words {
			names[i] = string(word)
			if strings.EqualFold(s, names[i]) {
				return word, nil
			}
		}
		last := len(names) - 1
		return "", fmt.Errorf("%q is not %s or %s", s, strings.Join(names[:last], ", "), names[last])
	}
}

func choice[T ~string](kind string, p *T, words ...T) value {
	return field(kind, p, asIs, oneOf(words...))
}

func splitList(s string) []string {
	if strings.EqualFold(s, none) {
		return nil
	}
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func joinList(items []string) string {
	if len(items) == 0 {
		return none
	}
	return strings.Join(items, ",")
}

func names(p *[]string) value {
	return field("list", p, joinList, func(s string) ([]string, error) { return splitList(s), nil })
}

// choices is a list of at least one of the words.
func choices(p *[]string, words ...string) value {
	return field("list", p, joinList, func(s string) (chosen []string, err error) {
		items := splitList(s)
		if len(items) == 0 {
			items = []string{s}
		}
		for _, item := range items {
			word, err := oneOf(words...)(item)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(chosen, word) {
				chosen = append(chosen, word)
			}
		}
		return chosen, nil
	})
}

func formatAddress[T ~string](a T) string {
	if a == "" {
		return off
	}
	return string(a)
}

// parseAddress also takes RabbitMQ's forms: a bare port for all interfaces, and
// an IPv6 address without brackets.
func parseAddress(s string) (string, error) {
	if s == "" || strings.EqualFold(s, off) || strings.EqualFold(s, none) {
		return "", nil
	}
	colon := strings.LastIndexByte(s, ':')
	host := strings.Trim(s[:max(colon, 0)], "[]")
	port := s[colon+1:]
	_, err := strconv.ParseUint(port, 10, 16)
	plainName := !strings.ContainsAny(host, ":,/ \t")
	ip, _, _ := strings.Cut(host, "%") // without its zone
	validHost := plainName || net.ParseIP(ip) != nil
	if err != nil || !validHost {
		return "", fmt.Errorf("%q is not host:port, a port up to 65535, or off", s)
	}
	return net.JoinHostPort(host, port), nil
}

func address(p *string) value { return field("address", p, formatAddress, parseAddress) }

func addresses(p *Addresses) value {
	return field("addresses", p, formatAddress, func(s string) (Addresses, error) {
		var all []string
		for _, item := range splitList(s) {
			if a, err := parseAddress(item); err != nil {
				return "", err
			} else if a != "" {
				all = append(all, a)
			}
		}
		return Addresses(strings.Join(all, ",")), nil
	})
}

func integer(p *int, least, most int) value {
	return field("number", p, strconv.Itoa, func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
		}
		return n, nil
	})
}

// limit is a count where zero stands for no limit.
func limit(p *int) value {
	return field("number", p, func(n int) string {
		if n == 0 {
			return unlimited
		}
		return strconv.Itoa(n)
	}, func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if !strings.EqualFold(s, unlimited) && (err != nil || n < 0) {
			return 0, fmt.Errorf("%q is not a whole number or %s", s, unlimited)
		}
		return n, nil
	})
}

func share(p *float64, most float64) value {
	return field("share", p, func(f float64) string { return fmt.Sprint(f) }, func(s string) (float64, error) {
		f, err := strconv.ParseFloat(s, 64)
		if err != nil || !(f > 0 && f <= most) {
			return 0, fmt.Errorf("%q is not a number above 0 and at most %v", s, most)
		}
		return f, nil
	})
}

func formatDuration(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

// duration reads a bare number in RabbitMQ's unit for the setting. With orOff,
// zero is allowed too.
func duration(p *time.Duration, unit string, least, most time.Duration, orOff bool) value {
	return field("duration", p, formatDuration, func(s string) (time.Duration, error) {
		written := strings.ReplaceAll(s, " ", "")
		if _, err := strconv.ParseUint(s, 10, 64); err == nil {
			written += unit
		}
		d, err := time.ParseDuration(written)
		isZero := err == nil && d == 0
		isOff := isZero || strings.EqualFold(s, off) || strings.EqualFold(s, unlimited)
		if orOff && isOff {
			return 0, nil
		}
		if err != nil || d < least || d > most {
			return 0, fmt.Errorf("%q is not a duration from %s to %s (a bare number counts %s)", s, formatDuration(least), formatDuration(most), unit)
		}
		return d, nil
	})
}

func marshal[T encoding.TextMarshaler](v T) string {
	text, _ := v.MarshalText() // none of the settings' types fails
	return string(text)
}

func textual[T encoding.TextMarshaler, P interface {
	*T
	encoding.TextUnmarshaler
}](kind string, p P) value {
	return field(kind, (*T)(p), marshal, func(s string) (v T, err error) {
		err = P(&v).UnmarshalText([]byte(s))
		return v, err
	})
}

func size(p *Size, least, most Size) value {
	return field("size", p, marshal, func(s string) (v Size, err error) {
		err = v.UnmarshalText([]byte(s))
		if err == nil && (v < least || v > most) {
			err = fmt.Errorf("%q is not from %s to %s", s, marshal(least), marshal(most))
		}
		return v, err
	})
}

func watermark(p *Amount) value {
	return field("amount", p, marshal, func(s string) (v Amount, err error) {
		err = v.UnmarshalText([]byte(s))
		tooSmall := v.Bytes > 0 && v.Bytes < 1<<20
		if err == nil && (v.Percent > 100 || tooSmall) {
			err = fmt.Errorf("%q is not a share of memory up to 100%% or a size from 1MiB", s)
		}
		return v, err
	})
}

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
	// RabbitMQ's other levels.
	"notice": slog.LevelInfo, "warning": slog.LevelWarn,
	"critical": slog.LevelError, "alert": slog.LevelError, "emergency": slog.LevelError, none: slog.LevelError,
}

func logLevel(p *slog.Level) value {
	return field("level", p, func(l slog.Level) string { return strings.ToLower(l.String()) }, func(s string) (slog.Level, error) {
		level, known := levels[strings.ToLower(s)]
		if !known {
			return 0, fmt.Errorf("%q is not debug, info, warn or error", s)
		}
		return level, nil
	})
}
