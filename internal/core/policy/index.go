package policy

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// index groups policies by the literal prefix of their patterns, so that
// a name is tried only against those whose prefix it has. With the patterns
// "^orders", "^or" and "eu$", the lengths are 0, 2 and 6. The name "orbit.eu"
// then looks up "", "or" and "orbit.", and is never tried against "^orders".
type index struct {
	// byPrefix holds each group's policies, best first.
	byPrefix map[string][]*policy
	// lengths holds every length that a prefix has had, in rising order.
	lengths []int
}

func (x *index) add(p *policy) {
	if x.byPrefix == nil {
		x.byPrefix = map[string][]*policy{}
	}
	group := x.byPrefix[p.prefix]
	at, _ := slices.BinarySearchFunc(group, p, compareRanks)
	x.byPrefix[p.prefix] = slices.Insert(group, at, p)
	if at, known := slices.BinarySearch(x.lengths, len(p.prefix)); !known {
		x.lengths = slices.Insert(x.lengths, at, len(p.prefix))
	}
}

func (x *index) remove(p *policy) {
	group := x.byPrefix[p.prefix]
	switch at, found := slices.BinarySearchFunc(group, p, compareRanks); {
	case !found:
	case len(group) == 1:
		delete(x.byPrefix, p.prefix)
	default:
		x.byPrefix[p.prefix] = slices.Delete(group, at, at+1)
	}
}

// best returns the best policy that matches a name, among those that rank no
// higher than from and higher than rival, or else rival. Either may be nil.
func (x *index) best(name, target string, from, rival *policy) *policy {
	for _, length := range x.lengths {
		if length > len(name) {
			break
		}
		group := x.byPrefix[name[:length]]
		if from != nil {
			start, _ := slices.BinarySearchFunc(group, from, compareRanks)
			group = group[start:]
		}
		if rival != nil {
			end, _ := slices.BinarySearchFunc(group, rival, compareRanks)
			group = group[:end]
		}
		for _, p := range group {
			if p.matches(name, target) {
				rival = p
				break
			}
		}
	}
	return rival
}

// literalsOf returns a text that every match of a pattern begins with, and the
// longest that it knows every match to contain. Both may be empty.
func literalsOf(expr string) (prefix, infix string) {
	re, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return "", "" // it needs the backtracking engine
	}
	parts := sequenceOf(re, nil)
	for i, part := range parts {
		if !isExactLiteral(part) {
			continue
		}
		if text := string(part.Rune); i == 1 && parts[0].Op == syntax.OpBeginText {
			prefix = text
		} else if len(text) > len(infix) {
			infix = text
		}
	}
	return prefix, infix
}

// isExactLiteral reports whether a part matches its own bytes and no others.
func isExactLiteral(part *syntax.Regexp) bool {
	// The engine reads any invalid byte as RuneError, so that rune stands for more than its own bytes.
	inexact := func(r rune) bool { return r == utf8.RuneError || !utf8.ValidRune(r) }
	return part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 && !slices.ContainsFunc(part.Rune, inexact)
}

// sequenceOf appends the parts that must match one after another.
func sequenceOf(re *syntax.Regexp, parts []*syntax.Regexp) []*syntax.Regexp {
	if re.Op != syntax.OpConcat && re.Op != syntax.OpCapture {
		return append(parts, re)
	}
	for _, sub := range re.Sub {
		parts = sequenceOf(sub, parts)
	}
	return parts
}
