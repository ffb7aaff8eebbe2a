package e2eutil

import (
	"fmt"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Condition is something that is or is not so about a cluster, and can say what it sees instead.
type Condition struct {
	want string
	// kind is the stable name of the way in which a check breaks if the condition is not met.
	kind string
	// counts, if set, returns how many there are and should be. Where they differ, that is the kind.
	counts func() (have, want int)
	// subject names the job or the agent that the condition is about.
	subject history.Subject
	// probe is nil where the target gives no way to tell.
	probe func() (met bool, seen string)
	about func() []*Alloc
	// doubt, if set, returns what kept the latest probe from telling.
	doubt func() error
	// unseen says what the target keeps us from seeing, if anything.
	unseen string
}

// look evaluates the condition. If the probe could not tell, neither the condition nor its opposite is met.
func (c Condition) look() (met bool, seen string, doubt error) {
	if c.probe == nil {
		return true, "", nil
	}
	if met, seen = c.probe(); c.doubt != nil {
		doubt = c.doubt()
	}
	return met && doubt == nil, seen, doubt
}

// That makes a condition. want completes "expected ...", and what probe has seen completes "saw ...".
func That(want string, probe func() (met bool, seen string)) Condition {
	return Condition{want: want, kind: "unmet", probe: probe}
}

// Not is the opposite of a condition.
func Not(c Condition) Condition {
	if probe := c.probe; probe != nil {
		c.probe = func() (bool, string) {
			met, seen := probe()
			return !met, seen
		}
	}
	c.want, c.kind, c.counts = "not: "+c.want, "unwanted", nil
	return c
}

// About names more allocations for a report to pick out if the condition is not met.
func (c Condition) About(allocs ...*Alloc) Condition {
	own := c.about
	c.about = func() []*Alloc {
		if own == nil {
			return allocs
		}
		return append(own(), allocs...)
	}
	return c
}

// as gives a condition a kind of its own.
func (c Condition) as(kind string) Condition {
	c.kind = kind
	return c
}

// counting has a condition break as too-few or too-many.
func (c Condition) counting(have func() int, want int) Condition {
	c.counts = func() (int, int) { return have(), want }
	return c
}

// violation returns the kind and the subject of a check that breaks because the condition is not met.
func (c Condition) violation() (kind string, subject history.Subject) {
	kind, subject = c.kind, c.subject
	if c.about != nil {
		subject.Allocs = IDs(c.about())
	}
	if c.counts != nil {
		if have, want := c.counts(); have != want {
			kind, subject.OffBy = wording.Either(have < want, "too-few", "too-many"), max(have-want, want-have)
		}
	}
	return kind, subject
}

// unmet describes the first condition that is not met, if any.
func unmet(conditions []Condition) string {
	for _, c := range conditions {
		if met, seen, _ := c.look(); !met {
			return fmt.Sprintf("%s; saw %s", c.want, seen)
		}
	}
	return ""
}

// Each makes a condition for each of some things, such as Each(allocs, (*Alloc).Undisturbed).
func Each[E any](things []E, condition func(E) Condition) []Condition {
	return mapSlice(things, condition)
}

func mapSlice[E, R any](items []E, convert func(E) R) (results []R) {
	for _, item := range items {
		results = append(results, convert(item))
	}
	return results
}
