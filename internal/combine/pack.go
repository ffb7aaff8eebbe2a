package combine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// This file deals the features out to jobs. Under each operation, each type of job has every feature that it can have.
// The features are grouped in another way each time, so that all pairs of them meet somewhere.

// featuresPerJob trades the cost of more jobs against features that hide each other.
const featuresPerJob = 13

// choice is one choice of one feature.
type choice struct{ feature, value string }

func (c choice) stalls() bool { return slices.Contains(jobfeature.Named(c.feature).Stalls, c.value) }

func stalls(j job) bool {
	for name, value := range j.Features {
		if (choice{name, value}).stalls() {
			return true
		}
	}
	return false
}

// choicesOf lists the choices that packed jobs of a type take. Those that need a runtime have scenarios of their own.
func choicesOf(jobType string) (choices []choice) {
	for _, f := range jobfeature.All {
		for _, value := range slices.Compact(slices.Clone(f.Choices)) {
			if f.Fits(jobType) && f.Runtime == "" && !slices.Contains(f.Racy, value) {
				choices = append(choices, choice{f.Name, value})
			}
		}
	}
	return choices
}

// choicesFor has every choice of the features that an operation is about. Of each other feature it has one choice, and
// of all the stalling choices one, and the operations take these in turn.
func choicesFor(op operation, jobType string, turn int) (choices []choice) {
	all := slices.DeleteFunc(choicesOf(jobType), func(c choice) bool { return jobfeature.Named(c.feature).Alone || op.avoids(jobType, c) })
	stalling := slices.DeleteFunc(slices.Clone(all), func(c choice) bool { return !c.stalls() })
	return slices.DeleteFunc(slices.Clone(all), func(c choice) bool {
		steady := slices.DeleteFunc(slices.Clone(all), func(other choice) bool { return other.feature != c.feature || other.stalls() })
		return !slices.Contains(strings.Fields(op.about), c.feature) && len(steady) > 0 && c != steady[turn%len(steady)] && c != stalling[turn%len(stalling)]
	})
}

// needed returns a choice with those that it makes no difference without.
func (c choice) needed(jobType string) jobfeature.Choices {
	f, all := jobfeature.Named(c.feature), jobfeature.Choices{c.feature: c.value}
	maps.Copy(all, f.With[""])
	maps.Copy(all, f.With[c.value])
	maps.DeleteFunc(all, func(name, _ string) bool { return !jobfeature.Named(name).Fits(jobType) })
	return all
}

// canJoin reports whether a job can have some choices as well as its own.
func canJoin(own, more jobfeature.Choices) bool {
	for name, value := range more {
		if cmp.Or(own[name], value) != value {
			return false
		}
		for other := range own {
			if slices.Contains(jobfeature.Named(name).Without, other) || slices.Contains(jobfeature.Named(other).Without, name) {
				return false
			}
		}
	}
	return true
}

// packer remembers which pairs have met. A choice with no value stands for its feature.
type packer struct{ met map[[2]choice]bool }

// newPairs lists the pairs that would meet for the first time if a job got more choices.
func (p packer) newPairs(own, more jobfeature.Choices) (pairs [][2]choice) {
	all := maps.Clone(own)
	maps.Copy(all, more)
	for a := range more {
		for b := range all {
			first, second := min(a, b), max(a, b)
			for _, pair := range [][2]choice{{{first, all[first]}, {second, all[second]}}, {{first, ""}, {second, ""}}} {
				if a != b && !p.met[pair] {
					pairs = append(pairs, pair)
				}
			}
		}
	}
	return pairs
}

// worth weighs the new pairs, those of features above those of choices, against the processes that they would cost.
func (p packer) worth(own, more jobfeature.Choices) int {
	all := maps.Clone(own)
	maps.Copy(all, more)
	worth := 2 * (processes(own) - processes(all))
	for _, pair := range p.newPairs(own, more) {
		worth += wording.Either(pair[0].value == "", 12, 1)
	}
	return worth
}

// processes estimates how many a job runs, each of which takes an executor a tenth of a second to start.
func processes(job jobfeature.Choices) int {
	allocs, each := 1, 1
	for name := range job {
		f := jobfeature.Named(name)
		allocs, each = allocs+wording.Either(f.AddsAllocs, 1, 0), each+wording.Either(f.AddsProcess, 1, 0)
	}
	return allocs * each
}

func (p packer) add(own, more jobfeature.Choices) {
	for _, pair := range p.newPairs(own, more) {
		p.met[pair] = true
	}
	maps.Copy(own, more)
}

// pack returns jobs that have each of the choices between them. turn varies the order, and so the grouping.
func (p packer) pack(jobType string, choices []choice, turn int) (jobs []jobfeature.Choices) {
	steady := slices.DeleteFunc(slices.Clone(choices), choice.stalls)
	// A prime step that is larger than the list visits all of it, in an order that differs from turn to turn.
	order := make([]choice, len(steady))
	for i := range order {
		order[i] = steady[(i*strides[turn%len(strides)]+turn)%len(steady)]
	}
	// Those that bring others along are the hardest to fit, so they go first.
	slices.SortStableFunc(order, func(a, b choice) int { return len(b.needed(jobType)) - len(a.needed(jobType)) })
	for range (len(steady) + featuresPerJob - 1) / featuresPerJob {
		jobs = append(jobs, jobfeature.Choices{})
	}
	for _, c := range order {
		if slices.ContainsFunc(jobs, func(own jobfeature.Choices) bool { return own[c.feature] == c.value }) {
			continue
		}
		more := c.needed(jobType)
		fitting := slices.DeleteFunc(slices.Clone(jobs), func(own jobfeature.Choices) bool { return len(own) >= featuresPerJob || !canJoin(own, more) })
		if len(fitting) == 0 {
			fitting = []jobfeature.Choices{{}}
			jobs = append(jobs, fitting[0])
		}
		p.add(slices.MaxFunc(fitting, func(a, b jobfeature.Choices) int {
			return cmp.Or(p.worth(a, more)-p.worth(b, more), len(b)-len(a))
		}), more)
	}
	for _, c := range slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return !c.stalls() }) {
		own := jobfeature.Choices{}
		p.add(own, c.needed(jobType))
		p.addCompany(jobType, own, order)
		jobs = append(jobs, own)
	}
	return jobs
}

var strides = []int{101, 103, 107, 109, 113, 127, 131, 137, 139, 149, 151}

// company is how many more choices a job with a stalling one gets.
const company = 3

// addCompany gives a job the choices that make the most new pairs with its own.
func (p packer) addCompany(jobType string, own jobfeature.Choices, choices []choice) {
	for range company {
		fitting := slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return own[c.feature] != "" || !canJoin(own, c.needed(jobType)) })
		p.add(own, slices.MaxFunc(fitting, func(a, b choice) int {
			return p.worth(own, a.needed(jobType)) - p.worth(own, b.needed(jobType))
		}).needed(jobType))
	}
}

// pinIfCostly keeps a system or sysbatch job that has several processes on the victim, unless it has a feature that is about
// several nodes.
func pinIfCostly(jobType string, job jobfeature.Choices) {
	for name := range job {
		if f := jobfeature.Named(name); f.AddsAllocs || f.With[""]["count"] != "" || f.Types != nil && !f.Fits(api.JobTypeService) && !f.Fits(api.JobTypeBatch) {
			return
		}
	}
	if processes(job) > 1 && jobfeature.Named("constraint").Fits(jobType) {
		job["constraint"] = victim
	}
}

type packKey struct{ sequence, jobType string }

// packed has the jobs of each sequence and type.
var packed = sync.OnceValue(packAll)

func packAll() map[packKey][]job {
	p, all := packer{met: map[[2]choice]bool{}}, map[packKey][]job{}
	for turn, s := range sequences() {
		op := s.joined()
		for _, jobType := range wording.Either(s.servicesOnly, lasting, jobfeature.Types) {
			key, slots := packKey{op.name, jobType}, 50*slices.Index(jobfeature.Types, jobType)
			for i, features := range p.pack(jobType, choicesFor(op, jobType, turn), turn) {
				pinIfCostly(jobType, features)
				all[key] = append(all[key], job{Job: jobfeature.Job{Name: fmt.Sprint(jobType, i+1), Type: jobType, Features: features, Slot: slots + i}})
			}
		}
	}
	return all
}
