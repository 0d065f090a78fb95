// Package bytesize reads and writes sizes as people type them. It keeps no state.
package bytesize

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes, written like 4096, 50MB or 16MiB.
type Size int64

// MarshalText returns the shortest exact form.
func (s Size) MarshalText() ([]byte, error) {
	for _, unit := range []struct {
		name string
		size Size
	}{{"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}} {
		if s != 0 && s%unit.size == 0 {
			return fmt.Appendf(nil, "%d%s", s/unit.size, unit.name), nil
		}
	}
	return strconv.AppendInt(nil, int64(s), 10), nil
}

// UnmarshalText parses a size.
func (s *Size) UnmarshalText(text []byte) error {
	written := strings.ToLower(string(text))
	n, err := humanize.ParseBytes(written)
	// A comma could be a decimal point or a separator of thousands, and so could
	// the point in a number of plain bytes.
	ambiguous := strings.Contains(written, ",") || strings.Contains(written, ".") && !strings.ContainsAny(written, "kmgtp")
	if err != nil || n > math.MaxInt64 || ambiguous {
		return fmt.Errorf("%q is not a size such as 4096, 50MB or 16MiB", text)
	}
	*s = Size(n)
	return nil
}
