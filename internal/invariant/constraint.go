package invariant

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// answer is yes, no, or maybe if the history cannot decide.
type answer int

const (
	yes answer = iota
	maybe
	no
)

func answerOf(truth bool) answer {
	if truth {
		return yes
	}
	return no
}

// satisfies evaluates a constraint on a node's attributes.
func (ix *queries) satisfies(node *history.Node, c *api.Constraint) answer {
	left, leftSet, leftKnown := resolve(node, c.LTarget)
	right, rightSet, rightKnown := resolve(node, c.RTarget)
	if !leftKnown || !rightKnown {
		return maybe
	}
	switch c.Operand {
	case api.ConstraintAttributeIsSet:
		return answerOf(leftSet)
	case api.ConstraintAttributeIsNotSet:
		return answerOf(!leftSet)
	case "!=", "not":
		// Only here does an attribute that is not set count as an empty one.
		return answerOf(left != right)
	}
	truth := ix.compare(c.Operand, left, right)
	if truth != maybe && (!leftSet || !rightSet) {
		return no
	}
	return truth
}

// patterns caches regular expressions, since a constraint is evaluated for every node at every settled moment.
var patterns sync.Map

// compiled returns nil for a pattern that is not valid.
func compiled(text string) *regexp.Regexp {
	pattern, ok := patterns.Load(text)
	if !ok {
		pattern, _ = regexp.Compile(text)
		patterns.Store(text, pattern)
	}
	return pattern.(*regexp.Regexp)
}

func (ix *queries) compare(operator, left, right string) answer {
	inLeft := func(item string) bool { return slices.Contains(items(left), item) }
	switch operator {
	case "=", "==", "is":
		return answerOf(left == right)
	case "<", "<=", ">", ">=":
		return ix.ordered(operator, left, right)
	case api.ConstraintRegex:
		pattern := compiled(right)
		return answerOf(pattern != nil && pattern.MatchString(left))
	case api.ConstraintSetContains, api.ConstraintSetContainsAll:
		return answerOf(count(items(right), inLeft) == len(items(right)))
	case api.ConstraintSetContainsAny:
		return answerOf(slices.ContainsFunc(items(right), inLeft))
	case api.ConstraintVersion, api.ConstraintSemver:
		have, err := goversion.NewVersion(left)
		want, wantErr := goversion.NewConstraint(right)
		if err != nil || wantErr != nil {
			return no
		} else if operator == api.ConstraintVersion {
			return answerOf(want.Check(have))
		}
		return satisfiesSemver(left, right)
	}
	return maybe
}

var semverTerm = regexp.MustCompile(`^(!=|<=|>=|<|>|=|)\s*(\S+)$`)

// satisfiesSemver orders a pre-release like any other version, and has no "~>".
func satisfiesSemver(version, constraints string) answer {
	have, err := goversion.NewSemver(version)
	if err != nil {
		return no
	}
	for _, term := range items(constraints) {
		parts := semverTerm.FindStringSubmatch(term)
		if parts == nil {
			return no
		}
		want, err := goversion.NewSemver(parts[2])
		if err != nil || !inOrder(cmp.Or(parts[1], "="), have.Compare(want)) {
			return no
		}
	}
	return yes
}

// inOrder reports whether the result of a comparison is one that an operator asks for.
func inOrder(operator string, order int) bool {
	if operator == "!=" {
		return order != 0
	}
	return strings.Contains(operator, [...]string{"<", "=", ">"}[order+1])
}

// ordered evaluates <, <=, > and >=, on two numbers or else on text. Old releases compare numbers as text too.
func (ix *queries) ordered(operator, left, right string) answer {
	order := cmp.Compare(left, right)
	l, leftErr := strconv.ParseFloat(left, 64)
	r, rightErr := strconv.ParseFloat(right, 64)
	if leftErr == nil && rightErr == nil && cmp.Compare(l, r) != order {
		if !ix.promises(release.NumericConstraints, 0) || !ix.promises(release.NumericConstraints, ix.End) {
			return maybe
		}
		order = cmp.Compare(l, r)
	}
	return answerOf(inOrder(operator, order))
}

func items(list string) []string {
	parts := strings.Split(list, ",")
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return parts
}

func resolve(node *history.Node, target string) (value string, set, known bool) {
	name, isVariable := strings.CutPrefix(target, "${")
	if !isVariable {
		return target, true, true
	}
	name = strings.TrimSuffix(name, "}")
	if key, ok := strings.CutPrefix(name, "attr."); ok {
		value, set = node.Attributes[key]
		return value, set, true
	}
	if key, ok := strings.CutPrefix(name, "meta."); ok {
		value, set = node.Meta[key]
		return value, set, true
	}
	switch name {
	case "node.unique.id":
		return node.ID, true, true
	case "node.unique.name":
		return node.Name, true, true
	case "node.datacenter":
		return node.Datacenter, true, true
	case "node.class":
		return node.NodeClass, true, true
	case "node.pool":
		return node.NodePool, true, node.NodePool != ""
	}
	return "", false, false
}
