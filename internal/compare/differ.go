package compare

import (
	"cmp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Runs is how many runs on each binary confirm a difference. A fact that goes either way at the toss of a coin gets
// through that many once in 30,000 times, and a catalogue has some hundreds of those.
const Runs = 8

// Shift is a value that the new binary has more or less of than the old.
type Shift struct {
	Aspect, Value string
	More          bool
}

// Difference is a shift in one place of one scenario.
type Difference struct {
	Shift
	// Job is empty for a fact about the cluster, and Part is a group or a task.
	Scenario, Job, Part string
	JobType             string
	// Old and New are a run on each binary that shows it.
	Old, New Sample
	// Runs is the lesser of the binaries' numbers of runs. All of them agree with it.
	Runs int
}

// Sample is a fact in one run.
type Sample struct {
	Source string
	// At is the settled moment, and After, for the new binary, the step that led to it.
	At    history.Time
	After string
	Count int
}

// IsAbout reports whether a job is the difference's, or was launched by it.
func (d Difference) IsAbout(job history.JobKey) bool { return d.Job == "" || d.Job == jobName(job) }

// Confirmed reports whether there were enough runs to rule out chance.
func (d Difference) Confirmed() bool { return d.Runs >= Runs }

// Scenario is how the runs of one scenario on two binaries differ.
type Scenario struct {
	Differences []Difference
	// Chance has the values that differ between runs on one binary, with no direction.
	Chance map[Shift]bool
	// Facts counts those that were compared.
	Facts int
	// NewJobs is set if the new runs have a job that none of the old has, as when the scenario has been changed since.
	NewJobs bool
	// Incomparable says why nothing was compared, if so.
	Incomparable string
}

// Differ compares the runs of a scenario. A fact differs if one binary always has the same count of it, and the other
// never has that count. A run that lacks the fact's moment, its job or the evidence for it is left out.
func Differ(scenario string, older, newer []*Outcome) Scenario {
	if older[0].older != newer[0].older {
		return Scenario{Incomparable: "its upgrades start from different releases"}
	}
	s := Scenario{Chance: map[Shift]bool{}}
	for job := range newer[0].jobs {
		s.NewJobs = s.NewJobs || !slices.ContainsFunc(older, func(o *Outcome) bool { return o.hasJob(job) })
	}
	facts := map[fact]bool{}
	for _, o := range slices.Concat(older, newer) {
		for f := range o.counts {
			facts[f] = true
		}
	}
	for f := range facts {
		was, is := samples(older, f), samples(newer, f)
		if len(was) == 0 || len(is) == 0 {
			continue
		}
		s.Facts++
		if steady(was) && !has(is, was[0].Count) || steady(is) && !has(was, is[0].Count) {
			shown := newer[slices.IndexFunc(newer, func(o *Outcome) bool { return o.Source == is[0].Source })]
			is[0].After = shown.moments[f.moment].lastStep(f.job)
			s.Differences = append(s.Differences, Difference{
				Shift{f.aspect, f.value, is[0].Count > was[0].Count}, scenario, f.job, f.part, shown.jobs[f.job], was[len(was)-1], is[0], min(len(was), len(is)),
			})
		} else if !steady(was) || !steady(is) {
			s.Chance[Shift{Aspect: f.aspect, Value: f.value}] = true
		}
	}
	s.Differences = withoutDetailsOfOthers(s.Differences)
	slices.SortFunc(s.Differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.New.At, b.New.At), cmp.Compare(a.Job, b.Job), cmp.Compare(a.Part, b.Part), cmp.Compare(a.Aspect, b.Aspect), cmp.Compare(a.Value, b.Value))
	})
	return s
}

// withoutDetailsOfOthers leaves out the details of a job at the moments when it has another number of allocations, or other
// processes. A task that is missing would otherwise differ in each of its variables and mounts.
func withoutDetailsOfOthers(differences []Difference) []Difference {
	type jobAt struct {
		job string
		at  history.Time
	}
	moreAllocs, otherProcesses := map[jobAt]int{}, map[jobAt]bool{}
	for _, d := range differences {
		switch key := (jobAt{d.Job, d.New.At}); d.Aspect {
		case allocations:
			moreAllocs[key] += d.New.Count - d.Old.Count
		case processes:
			otherProcesses[key] = true
		}
	}
	return slices.DeleteFunc(differences, func(d Difference) bool {
		key := jobAt{d.Job, d.New.At}
		return aspectNamed[d.Aspect].detail && (moreAllocs[key] != 0 || otherProcesses[key])
	})
}

func samples(runs []*Outcome, f fact) (found []Sample) {
	for _, o := range runs {
		if moment, reached := o.moments[f.moment]; reached && o.hasJob(f.job) && !o.blind[f.aspect] {
			found = append(found, Sample{Source: o.Source, At: moment.at, Count: o.counts[f]})
		}
	}
	return found
}

func has(samples []Sample, count int) bool {
	return slices.ContainsFunc(samples, func(s Sample) bool { return s.Count == count })
}

func steady(samples []Sample) bool {
	return !slices.ContainsFunc(samples, func(s Sample) bool { return s.Count != samples[0].Count })
}
