package e2eutil

import "fmt"

// Condition is something that is or is not so about a cluster, and can say what it sees instead.
type Condition struct {
	want string
	// probe is nil where the target gives no way to tell.
	probe func() (met bool, seen string)
	about func() []*Alloc
	// doubt, if set, returns what kept the latest probe from telling.
	doubt func() error
	// unseen says what the target keeps us from seeing, if anything.
	unseen string
}

// look takes a condition that is in doubt for unmet, and its opposite too.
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
	return Condition{want: want, probe: probe}
}

// Not is the opposite of a condition.
func Not(c Condition) Condition {
	if probe := c.probe; probe != nil {
		c.probe = func() (bool, string) {
			met, seen := probe()
			return !met, seen
		}
	}
	c.want = "not: " + c.want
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

// allocs are those that a report picks out if the condition is not met.
func (c Condition) allocs() []string {
	if c.about == nil {
		return nil
	}
	return IDs(c.about())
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
	var conditions []Condition
	for _, thing := range things {
		conditions = append(conditions, condition(thing))
	}
	return conditions
}
