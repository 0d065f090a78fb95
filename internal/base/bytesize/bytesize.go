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

// units are those that a Size is written in, the largest first.
var units = []struct {
	name string
	size Size
}{
	{name: "GiB", size: humanize.GiByte},
	{name: "GB", size: humanize.GByte},
	{name: "MiB", size: humanize.MiByte},
	{name: "MB", size: humanize.MByte},
	{name: "KiB", size: humanize.KiByte},
}

// MarshalText returns the shortest exact form.
func (s Size) MarshalText() ([]byte, error) {
	for _, unit := range units {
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
	pointInBytes := strings.Contains(written, ".") && !strings.ContainsAny(written, "kmgtp")
	ambiguous := strings.Contains(written, ",") || pointInBytes
	if err != nil || n > math.MaxInt64 || ambiguous {
		return fmt.Errorf("%q is not a size such as 4096, 50MB or 16MiB", text)
	}
	*s = Size(n)
	return nil
}
