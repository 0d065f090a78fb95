package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const defaultOrigin = "default"

// String lists the settings as a file would, each with where it came from.
// Passwords, and shovels, which may hold some, are left out.
func (c Config) String() string {
	var out strings.Builder
	line := func(text, origin string) { fmt.Fprintf(&out, "%-48s # %s\n", text, cmp.Or(origin, defaultOrigin)) }
	for _, section := range c.sections() {
		fmt.Fprintf(&out, "\n## %s\n", section.title)
		for _, s := range section.settings {
			switch text := s.get(); {
			case s.secret || c.hidden[s.flag]:
				line("# "+s.key()+" is hidden", c.origins[s.flag])
			case s.flag == "cluster-peers" && c.ClusterDNS != "":
				line("# "+s.key()+" is "+text, c.origins["cluster-dns"])
			case text == "" && c.origins[s.flag] == "":
				line("# "+s.key()+" is unset", "")
			default:
				line(s.key()+" = "+quote(text), c.origins[s.flag])
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Shovels)) {
		line("# shovels."+name+" is hidden", fmt.Sprintf("%s:%d", c.Shovels[name].File, c.Shovels[name].Line))
	}
	return strings.TrimPrefix(out.String(), "\n")
}

func quote(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	} else if text == "" || strings.ContainsAny(text, `#'"`) || text != strings.TrimSpace(text) {
		return "'" + text + "'"
	}
	return text
}
