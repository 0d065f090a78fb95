package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/bytesize"
)

// Size is a number of bytes, written like 4096, 50MB or 16MiB.
type Size = bytesize.Size

// Amount is a size, or a share of the machine's memory written like 60% or 0.6.
// At most one field is not zero.
type Amount struct {
	Bytes   Size
	Percent float64
}

// Of returns the amount on a machine with so much memory.
func (a Amount) Of(memory int64) int64 { return int64(a.Bytes) + int64(a.Percent*float64(memory)/100) }

// MarshalText returns a size or a percentage.
func (a Amount) MarshalText() ([]byte, error) {
	if a.Percent > 0 {
		return fmt.Appendf(nil, "%.6g%%", a.Percent), nil
	}
	return a.Bytes.MarshalText()
}

// UnmarshalText parses an amount.
func (a *Amount) UnmarshalText(text []byte) error {
	const most = 10_000 // percent
	*a = Amount{}
	number, isPercent := strings.CutSuffix(string(text), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if !isPercent {
		share *= 100
	}
	looksLikeShare := isPercent || strings.Contains(number, ".")
	if err == nil && looksLikeShare && share >= 0 && share <= most {
		a.Percent = share
	} else if a.Bytes.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a size such as 2GiB, or a share of memory such as 60%% or 0.6", text)
	}
	return nil
}
