package rehearse

import (
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// phaseMark prefixes the step that starts a phase. The phase lasts until the next one, or the end of the history.
const phaseMark = "begin the phase "

// Phase is what one fault did to the jobs, as the hosts' process tables show it.
type Phase struct {
	Fault  string   `json:"fault"`
	Steps  []Step   `json:"steps"`
	Groups []Impact `json:"groups"`
}

// Step is an action, with its time from the start of its phase.
type Step struct {
	Seconds float64 `json:"seconds"`
	Text    string  `json:"text"`
}

// Impact is what a fault did to one group. An instance is alive while one copy of it has all its main tasks.
type Impact struct {
	Job   string `json:"job"`
	Group string `json:"group"`
	// Before, Fewest and After count the instances alive.
	Before int `json:"alive_before"`
	Fewest int `json:"fewest_alive"`
	After  int `json:"alive_after"`
	// SecondsAtFewest and SecondsShort, the time with fewer than Before, are 0 if none was ever missing.
	SecondsAtFewest float64 `json:"seconds_at_fewest"`
	SecondsShort    float64 `json:"seconds_short"`
	// Doubled names the instances of which two copies ran at once, and SecondsDoubled is for how long any did.
	Doubled        []string `json:"doubled"`
	SecondsDoubled float64  `json:"seconds_doubled"`
	// Without has what the rehearsal has left out of the group, and what can change these figures.
	Without []string `json:"without,omitempty"`
}

// Measure reports on each phase of a rehearsal's history.
func Measure(l *history.Log) (phases []Phase) {
	var starts []history.Time
	for _, step := range l.MarksOf(history.Step) {
		if name, begins := strings.CutPrefix(step.Value.Text, phaseMark); begins {
			phases, starts = append(phases, Phase{Fault: name}), append(starts, step.At)
		} else if n := len(phases) - 1; n >= 0 {
			phases[n].Steps = append(phases[n].Steps, Step{seconds(step.At - starts[n]), step.Value.Text})
		}
	}
	starts = append(starts, l.End)
	for _, g := range groupsOf(l) {
		for i := range phases {
			phases[i].Groups = append(phases[i].Groups, g.impact(starts[i], starts[i+1]))
		}
	}
	return phases
}

func seconds(t history.Time) float64 { return math.Round(t.Seconds()*10) / 10 }

type groupKey struct {
	job  history.JobKey
	name string
}

// group is a group of a job, with all that ever ran for it.
type group struct {
	groupKey
	count      int
	everywhere bool
	mainTasks  []string
	// instances maps an instance's name to its allocations.
	instances map[string][]allocation
}

// allocation is the processes of one allocation's main tasks.
type allocation []*history.Life

func groupsOf(l *history.Log) (groups []*group) {
	for _, series := range l.Jobs.All {
		job := series.Last()
		for _, spec := range job.Spec.TaskGroups {
			if spec.Tasks[0].CSIPluginConfig != nil {
				continue // the harness's own, since a stand-in is no plugin
			}
			g := &group{
				groupKey: groupKey{job.JobKey, *spec.Name}, count: history.Value(spec.Count), instances: map[string][]allocation{},
				everywhere: job.Type() == api.JobTypeSystem || job.Type() == api.JobTypeSysbatch,
			}
			for _, task := range spec.Tasks {
				if history.Value(task.Lifecycle).Hook == "" {
					g.mainTasks = append(g.mainTasks, task.Name)
				}
			}
			isHook := func(p *history.Life) bool { return !slices.Contains(g.mainTasks, p.Task) }
			for _, alloc := range l.WorkOf(job.JobKey).Allocs {
				a := alloc.First()
				if a.TaskGroup != g.name {
					continue
				}
				name := a.Name
				if g.everywhere { // all its allocations have one name
					name += " on " + a.NodeName
				}
				g.instances[name] = append(g.instances[name], slices.DeleteFunc(untilFenced(l, a.ID, l.ProcessesOf(a.ID)), isHook))
			}
			groups = append(groups, g)
		}
	}
	return groups
}

// alive reports whether p runs at t. LastSeen is excluded, so that a result holds until the next change.
func alive(p *history.Life, t history.Time) bool { return p.Since <= t && t < p.LastSeen }

func (a allocation) runs(task string, t history.Time) bool {
	return slices.ContainsFunc(a, func(p *history.Life) bool { return p.Task == task && alive(p, t) })
}

func (g *group) aliveAt(t history.Time) (n int) {
	whole := func(a allocation) bool {
		return len(a) > 0 && !slices.ContainsFunc(g.mainTasks, func(task string) bool { return !a.runs(task, t) })
	}
	for _, copies := range g.instances {
		if slices.ContainsFunc(copies, whole) {
			n++
		}
	}
	return n
}

// doubledAt returns the instances that have a task running twice, in one allocation or two.
func (g *group) doubledAt(t history.Time) (names []string) {
	for name, copies := range g.instances {
		running := map[string]int{}
		for _, p := range slices.Concat(copies...) {
			if alive(p, t) {
				if running[p.Task]++; running[p.Task] == 2 {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

func (g *group) copiesOn(host string, t history.Time) (n int) {
	for _, copies := range g.instances {
		for _, a := range copies {
			if slices.ContainsFunc(a, func(p *history.Life) bool { return p.Host == host && alive(p, t) }) {
				n++
			}
		}
	}
	return n
}

func (g *group) impact(from, to history.Time) Impact {
	changes := []history.Time{from, to}
	for _, copies := range g.instances {
		for _, p := range slices.Concat(copies...) {
			changes = append(changes, min(max(p.Since, from), to), min(max(p.LastSeen, from), to))
		}
	}
	slices.Sort(changes)
	changes = slices.Compact(changes)

	impact := Impact{Job: g.job.ID, Group: g.name, Before: g.aliveAt(from), After: g.aliveAt(to), Doubled: []string{}}
	impact.Fewest = impact.Before
	var atFewest, short, doubled history.Time
	for i, t := range changes[:len(changes)-1] {
		span, n := changes[i+1]-t, g.aliveAt(t)
		if n < impact.Fewest {
			impact.Fewest, atFewest = n, 0
		}
		if n < impact.Before {
			if short += span; n == impact.Fewest {
				atFewest += span
			}
		}
		if names := g.doubledAt(t); len(names) > 0 {
			doubled, impact.Doubled = doubled+span, append(impact.Doubled, names...)
		}
	}
	slices.Sort(impact.Doubled)
	impact.Doubled = slices.Compact(impact.Doubled)
	impact.SecondsAtFewest, impact.SecondsShort, impact.SecondsDoubled = seconds(atFewest), seconds(short), seconds(doubled)
	return impact
}
