// Package compare reduces a history to what it ended in at each settled moment, and tells how two builds differ in that.
// It finds changes of behaviour that break no written rule.
package compare

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Outcome is a history with no IDs, times or arbitrary choices: how often each fact held at each settled moment.
type Outcome struct {
	// Source says where the history is, for whoever shows it.
	Source  string
	counts  map[fact]int
	moments map[string]moment
	// jobs has the jobs that the scenario registered, or tried to, with the type of those that were taken.
	jobs map[string]string
	// blind has the aspects that the history has no evidence of.
	blind map[string]bool
	// older is the release that an upgrade started from.
	older string
}

func (o *Outcome) hasJob(name string) bool {
	_, has := o.jobs[name]
	return has
}

// moment is a settled moment of one history, with the steps since the one before.
type moment struct {
	at    history.Time
	steps []string
}

// lastStep returns the last step that names a job, or else the last of all.
func (m moment) lastStep(job string) string {
	name, _, _ := strings.Cut(job, " ")
	for _, step := range slices.Backward(m.steps) {
		if strings.Contains(step, name) {
			return step
		}
	}
	return strings.Join(m.steps[max(0, len(m.steps)-1):], "")
}

// fact is a value that something had at a moment. What several allocations have in common is one fact, with a count.
type fact struct {
	// moment is the same in every run of a scenario.
	moment string
	// job is empty for a fact about the cluster. The jobs that another launches count as a part of it.
	job, part     string
	aspect, value string
}

// Of reduces a history.
func Of(log *history.Log) *Outcome {
	o := &Outcome{counts: map[fact]int{}, moments: map[string]moment{}, jobs: map[string]string{"": ""}, blind: map[string]bool{}, older: log.OlderRelease()}
	for _, a := range aspects {
		o.blind[a.name] = a.needs != nil && !a.needs(&log.Header)
	}
	for _, c := range log.Commands {
		o.jobs[jobName(c.Value.Job)] = ""
	}
	for _, s := range log.Jobs.All {
		o.jobs[jobName(s.First().JobKey)] = history.Value(history.Value(s.First().Spec).Type)
	}
	var last string
	var steps []string
	seen := map[string]int{}
	for _, epoch := range log.Epochs() {
		var from history.Time
		for _, mark := range epoch.Marks {
			switch text := mark.Value.Text; mark.Value.Kind {
			case history.Step:
				if last = text; !strings.HasSuffix(text, "settle") {
					steps = append(steps, text)
				}
			case history.Settled:
				// A moment is known by the step before it, so that a run that ends early is not held against a later part of another.
				step := anyHost.ReplaceAllString(generalise(runPrefix.ReplaceAllString(last, "")), "HOST")
				seen[step]++
				key := fmt.Sprint(step, " ", seen[step])
				o.moments[key], steps = moment{mark.At, steps}, nil
				o.addMoment(interval{Log: epoch, from: from, to: mark.At, counts: o.counts, fact: fact{moment: key}})
				from = mark.At
			}
		}
	}
	return o
}

func (o *Outcome) addMoment(in interval) {
	for _, a := range aspects {
		if in.aspect = a.name; o.blind[a.name] {
			continue
		}
		if a.ofCluster != nil {
			a.ofCluster(in)
		}
		for _, s := range in.Jobs.All {
			if s.Born() > in.to {
				break
			}
			if a.ofJob != nil {
				a.ofJob(in.about(s.First().JobKey), s)
			}
			for _, alloc := range in.WorkOf(s.First().JobKey).Allocs {
				// An allocation that had ended before the interval would only repeat itself.
				if now := alloc.At(in.to); a.ofAlloc != nil && now != nil && (!now.Ended() || in.changes(alloc)) {
					a.ofAlloc(in.about(now.Job()).in(now.TaskGroup), alloc)
				}
			}
		}
	}
}

type (
	jobSeries   = history.Series[history.Job]
	allocSeries = history.Series[history.Alloc]
)

// aspect is one kind of fact. Users' files name them, so none is ever renamed.
type aspect struct {
	name string
	// runs is set if it says which processes there are or have been. Such an aspect has no text of Nomad's in its values,
	// since a message that is reworded would otherwise take in every other change of every job.
	runs bool
	// detail is set if it says more of each live allocation or process. It is not compared where there are others of those.
	detail bool
	// together is set if a job's values at one moment describe one state, so that none of them changes by itself.
	together bool
	// needs reports whether a history has the evidence, if not all do.
	needs     func(*history.Header) bool
	ofCluster func(interval)
	ofJob     func(interval, *jobSeries)
	ofAlloc   func(interval, *allocSeries)
}

// aspects is in the order in which changes are listed: what runs, and then the detail.
var aspects = slices.Concat(allocAspects, jobAspects, taskAspects, clusterAspects)

var aspectNamed = func() map[string]aspect {
	named := map[string]aspect{}
	for _, a := range aspects {
		named[a.name] = a
	}
	return named
}()

// The aspects that count what the details are about.
const allocations, processes = "allocations", "task processes"

// Aspects lists the names of the aspects.
func Aspects() (names []string) {
	for _, a := range aspects {
		names = append(names, a.name)
	}
	return names
}

// inspected is also the sign of a history that has scores, exit codes, ports and tags.
func inspected(h *history.Header) bool      { return h.Inspected }
func witnessed(h *history.Header) bool      { return h.Witnessed }
func hostsInspected(h *history.Header) bool { return h.Inspected && h.Witnessed }
func hasCommands(h *history.Header) bool    { return h.HasCommands }

// interval is the time from one settled moment to the next, and where its facts go.
type interval struct {
	*history.Log
	from, to history.Time
	counts   map[fact]int
	fact
	// id is that of the job, which values leave out.
	id string
}

func (in interval) about(job history.JobKey) interval {
	in.job, in.id = jobName(job), job.ID
	if launched.MatchString(job.ID) {
		in.part = "launched"
	}
	return in
}

// in narrows the facts to a group or a task.
func (in interval) in(part string) interval {
	in.part = strings.TrimSpace(in.part + " " + part)
	return in
}

func (in interval) add(format string, args ...any) { in.addTimes(1, format, args...) }

func (in interval) addTimes(n int, format string, args ...any) {
	if in.value = cmp.Or(strings.Trim(fmt.Sprintf(format, args...), ": "), "empty"); in.id != "" {
		in.value = replaceWord(replaceWord(in.value, in.id, "JOB"), launched.ReplaceAllString(in.id, ""), "JOB")
	}
	if n != 0 {
		in.counts[in.fact] += n
	}
}

// addOnce is for what happens any number of times.
func (in interval) addOnce(value string) {
	in.value = value
	in.counts[in.fact] = 1
}

func (in interval) holds(t history.Time) bool { return in.from < t && t <= in.to }

// changes reports whether an allocation's status changed in the interval.
func (in interval) changes(s *allocSeries) bool {
	before := s.At(in.from)
	return before == nil || before.Status() != s.At(in.to).Status()
}

var (
	// runPrefix is what a job's name gets on a shared cluster.
	runPrefix = regexp.MustCompile(`e2e-[a-z0-9]{6}-`)
	launched  = regexp.MustCompile(`/(periodic|dispatch)-\d+.*`)
	anyHost   = regexp.MustCompile(`\b[sc]\d+\b`)
)

// JobName is the part of a job's ID that is the same in every run. For a launched job, that is its parent's.
func JobName(id string) string {
	return launched.ReplaceAllString(runPrefix.ReplaceAllString(id, ""), "")
}

func jobName(job history.JobKey) string {
	name := JobName(job.ID)
	if job.ID == "" || job.Namespace == api.DefaultNamespace {
		return name
	}
	return name + " in " + job.Namespace
}
