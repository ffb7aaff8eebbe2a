package release

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// Range is a set of versions, such as ">= 1.3, < 1.4 || >= 1.7". The zero Range holds every version.
type Range struct {
	text         string
	alternatives []version.Constraints
}

// suffix matches -beta.1 and the like, which Contains ignores. It does not match "1.7-1.9", which is refused.
var suffix = regexp.MustCompile(`(\d)[-+][A-Za-z][\w.+-]*`)

// ParseRange reads constraints that are joined by "," (and) and "||" (or).
func ParseRange(text string) (Range, error) {
	r := Range{text: strings.TrimSpace(text)}
	for alternative := range strings.SplitSeq(text, "||") {
		constraints, err := version.NewConstraint(suffix.ReplaceAllString(alternative, "$1"))
		if err != nil || slices.ContainsFunc(constraints, (*version.Constraint).Prerelease) {
			return Range{}, fmt.Errorf("%q is not a range of versions, such as \">= 1.7, < 1.11\"", text)
		}
		r.alternatives = append(r.alternatives, constraints)
	}
	return r, nil
}

// Contains reports whether v, without any pre-release or build suffix, is in the range.
func (r Range) Contains(v Version) bool {
	core := v.core()
	return r.text == "" || slices.ContainsFunc(r.alternatives, func(c version.Constraints) bool { return c.Check(core) })
}

func (r Range) String() string { return r.text }
