package match

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout bounds a backtracking match. The engine's clock ticks every
// 100 ms, so a runaway match may take up to two ticks longer.
const matchTimeout = 100 * time.Millisecond

// Pattern is a compiled regular expression in Perl's syntax.
type Pattern struct {
	// Exactly one is set. Backtracking is only for what the linear-time engine
	// lacks, such as look-around and back-references.
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
}

// Compile compiles a policy's pattern. The empty pattern matches everything.
func Compile(expr string) (*Pattern, error) {
	if re, err := regexp.Compile(expr); err == nil {
		return &Pattern{linear: re}, nil
	}
	// RE2 mode keeps \w, \d and POSIX classes as the other engine reads them.
	re, err := regexp2.Compile(expr, regexp2.RE2)
	if err != nil {
		return nil, fmt.Errorf("invalid pattern %q: %q", expr, err.Error())
	}
	re.MatchTimeout = matchTimeout
	return &Pattern{backtracking: re}, nil
}

// CompilePermission compiles a permission's pattern. The empty pattern matches
// only the empty string, and so grants nothing.
func CompilePermission(expr string) (*Pattern, error) {
	if expr == "" {
		expr = "^$"
	}
	return Compile(expr)
}

// Match reports whether the pattern occurs anywhere in s. A match that runs out
// of time counts as none.
func (p *Pattern) Match(s string) bool {
	if p.linear != nil {
		return p.linear.MatchString(s)
	}
	matched, err := p.backtracking.MatchString(s)
	return matched && err == nil
}

// ExpandTopic fills in {username} and {vhost} in a topic permission's pattern.
// The values match only themselves, whatever characters they hold.
func ExpandTopic(pattern, username, vhost string) string {
	return strings.NewReplacer("{username}", quote(username), "{vhost}", quote(vhost)).Replace(pattern)
}

// quote goes beyond regexp.QuoteMeta, which leaves the characters that are
// special in a class or in free-spacing mode.
func quote(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && n == 1:
			// Both engines read every invalid byte as U+FFFD, so this one cannot be
			// told from another user's. Match nothing instead.
			b.WriteString(`[^\s\S]`)
		case r < utf8.RuneSelf && !unicode.IsLetter(r) && !unicode.IsDigit(r):
			fmt.Fprintf(&b, `\x%02x`, r)
		default:
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return b.String()
}
