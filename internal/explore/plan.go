package explore

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/tools/txtar"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/repro"
)

// Plan is a sequence of ops. It stays valid when ops are removed, since one that is no longer possible is skipped.
type Plan struct {
	Cluster repro.Cluster
	Jobs    []Job
	Ops     []Op
	// Runtimes are those that its jobs may use. Its cluster gets only those that they do.
	Runtimes []string
}

// Job is a job with its features.
type Job = jobfeature.Job

const service, batch, system, sysbatch = api.JobTypeService, api.JobTypeBatch, api.JobTypeSystem, api.JobTypeSysbatch

// Op is one move, with what it is made on.
type Op struct {
	Move      string
	Job, Host string
	// Feature and Choice are for an update. Other moves may have a Choice too.
	Feature, Choice string
	Then            Wait
}

// Wait is what comes between an op and the next.
type Wait int

// With any wait but Settled, the next op runs while the effects of this one are still in progress.
const (
	// AtOnce has the next op start together with this one, if both are commands. Otherwise it is NoWait.
	AtOnce Wait = iota - 1
	NoWait
	Moment
	// Missed is long enough for the servers to miss a silent client.
	Missed
	Settled
)

var waitSteps = map[Wait]repro.Action{Moment: repro.Sleep{For: time.Second}, Missed: repro.Sleep{For: 3 * time.Second}, Settled: repro.Settle{}}

func (p Plan) clone() Plan {
	p.Cluster.Clients, p.Jobs, p.Ops = slices.Clone(p.Cluster.Clients), slices.Clone(p.Jobs), slices.Clone(p.Ops)
	return p
}

// world is the state of the cluster, as far as it follows from the ops alone.
type world struct {
	nomad   release.Version
	plan    Plan
	jobs    []*jobState
	clients []*clientState
	// leaderLost is the move that has taken a server away, while it is.
	leaderLost                       string
	preempting, spreading, collected bool
	// longShutdownDelay is set once any version of a job has had one.
	longShutdownDelay bool

	// atOnce is set if the next op is to start together with the last.
	atOnce bool

	// runtimes are those that some job has used, and csiVolumes those that have been created.
	runtimes, csiVolumes []string

	steps []repro.Step
	files []txtar.File
}

type jobState struct {
	Job
	registered, stopped, purged, paused bool
	// colours counts the writes to its variable.
	colours int
	// versions has the features of each that our own steps made.
	versions []Job
	files    int
}

func (j *jobState) running() bool { return j.registered && !j.stopped }

type clientState struct {
	name string
	// faults names those that are in force.
	faults                                            []string
	draining, ineligible, full, hasVolume, configured bool
}

func newWorld(plan Plan, nomad release.Version) *world {
	w := &world{nomad: nomad, plan: plan}
	for _, job := range plan.Jobs {
		w.jobs = append(w.jobs, &jobState{Job: job})
	}
	for i := range plan.Cluster.Clients {
		w.clients = append(w.clients, &clientState{name: fmt.Sprint("c", i+1)})
	}
	return w
}

func (w *world) job(name string) *jobState {
	return w.jobs[slices.IndexFunc(w.jobs, func(j *jobState) bool { return j.Name == name })]
}

func (w *world) client(name string) *clientState {
	return w.clients[slices.IndexFunc(w.clients, func(c *clientState) bool { return c.name == name })]
}

// take makes an op, if it is possible now.
func (w *world) take(op Op) bool {
	m := moveNamed(op.Move)
	bare := op
	if bare.Then = NoWait; !slices.Contains(m.options(w), bare) {
		return false
	}
	first := len(w.steps)
	if m.apply(w, op); w.atOnce {
		w.startTogether(first)
	}
	if w.atOnce = op.Then == AtOnce; op.Then > NoWait {
		w.do(waitSteps[op.Then])
	}
	return true
}

// startTogether has the step at an index start together with those before it, if they are all commands.
// Either order can then happen, so any of them may fail.
func (w *world) startTogether(i int) {
	command, isCommand := w.steps[i].Action.(repro.Nomad)
	if !isCommand {
		return
	}
	command.Outcome = repro.Either
	switch previous := w.steps[i-1].Action.(type) {
	case repro.End:
		w.steps[i-1].Action, w.steps[i].Action = command, previous
	case repro.Nomad:
		previous.Outcome = repro.Either
		w.steps = slices.Replace(w.steps, i-1, i+1, []repro.Step{{Action: repro.Together{}}, {Action: previous}, {Action: command}, {Action: repro.End{}}}...)
	}
}

func (w *world) do(action repro.Action) { w.steps = append(w.steps, repro.Step{Action: action}) }

func (w *world) cli(outcome repro.Outcome, args ...string) {
	w.do(repro.Nomad{Outcome: outcome, Args: repro.Words(args...)})
}

// attach adds a file to the archive, and returns its name, which is that of any file with the same content.
func (w *world) attach(name string, content []byte) string {
	for _, file := range w.files {
		if string(file.Data) == string(content) {
			return file.Name
		}
	}
	w.files = append(w.files, txtar.File{Name: name, Data: content})
	return name
}

// written is a plan as a repro file.
type written struct {
	// Plan holds only the ops that were possible, and the jobs that they ran.
	Plan
	file repro.File
	// opOf gives the index of the op that each step belongs to.
	opOf []int
}

func (p Plan) write(nomad release.Version) written {
	out := written{Plan: p.clone()}
	out.Ops = nil
	w := newWorld(p, nomad)
	for _, op := range p.Ops {
		if w.take(op) {
			for len(out.opOf) < len(w.steps) {
				out.opOf = append(out.opOf, len(out.Ops))
			}
			out.Ops = append(out.Ops, op)
		}
	}
	out.Jobs = slices.DeleteFunc(out.Jobs, func(j Job) bool { return !slices.ContainsFunc(out.Ops, func(op Op) bool { return op.Job == j.Name }) })
	if len(out.Ops) < len(p.Ops) || len(out.Jobs) < len(p.Jobs) {
		return out.write(nomad) // the skipped ops may have affected the other steps
	}
	// Every file ends with a settle.
	if n := len(out.Ops); n > 0 && out.Ops[n-1].Then > NoWait {
		w.steps, out.opOf = w.steps[:len(w.steps)-1], out.opOf[:len(w.steps)-1]
	}
	out.file = repro.File{Cluster: p.Cluster, Steps: w.steps, Files: w.files}
	out.file.Cluster.With = slices.Compact(slices.Sorted(slices.Values(w.runtimes)))
	return out
}

// length counts the steps, the cluster's too.
func (w written) length() int { return 1 + len(w.file.Steps) }
