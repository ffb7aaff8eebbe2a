package e2eutil

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Job is a job of the scenario's.
type Job struct {
	// ID has a prefix on a cluster that is not the scenario's own.
	ID string

	c *Cluster
	// spec is what is registered next.
	spec *api.Job
	// inDocker is set if its tasks are to run in containers.
	inDocker bool
	// versions has what each version was registered from.
	versions map[uint64]*api.Job
	// Steps that run together may both set these.
	registered atomic.Bool
	evalID     atomic.Pointer[string]
}

// Run registers one of the jobspecs in testdata/jobs, by its name: service,
// batch, system, sysbatch, mounts or proxy. With [Needs.Docker], its tasks run in containers.
func (c *Cluster) Run(name string, options ...Option) *Job {
	job := c.Prepare(name, options...)
	job.Update()
	return job
}

// Prepare is Run without the registration.
func (c *Cluster) Prepare(name string, options ...Option) *Job {
	jobs, _ := fs.Sub(nomade2e.Jobs, "testdata/jobs") // it fails only for an invalid path
	job := c.PrepareFrom(jobs, name+".nomad.hcl", options...)
	job.inDocker = c.steps.Needs.Docker
	return job
}

// PrepareFrom is Prepare for a jobspec of your own, whose first group must have
// a task named "main": that is the one that conditions look at. [Job.Update] registers it.
func (c *Cluster) PrepareFrom(files fs.FS, name string, options ...Option) *Job {
	spec, err := jobspec.Parse(c.API(), path.Base(name), func(file string) ([]byte, error) {
		return fs.ReadFile(files, path.Join(path.Dir(name), file))
	})
	c.steps.Must(err)
	job := &Job{c: c, spec: spec, versions: map[uint64]*api.Job{}}
	if len(spec.TaskGroups) == 0 || history.TaskOf(spec, *spec.TaskGroups[0].Name, mainTask) == nil || cmp.Or(history.Value(spec.Namespace), api.DefaultNamespace) != api.DefaultNamespace {
		c.t.Fatalf("%s must name no namespace, and have a task named %s in its first group", name, mainTask)
	}
	job.apply(options)

	job.ID = c.steps.Fit.Name(*job.spec.ID)
	if c.jobs[job.ID]++; c.jobs[job.ID] > 1 {
		job.ID = fmt.Sprint(job.ID, "-", c.jobs[job.ID])
	}
	job.spec.ID, job.spec.Name = new(job.ID), new(job.ID)
	return job
}

func (j *Job) apply(options []Option) {
	next, err := jobspec.Clone(j.spec)
	j.c.steps.Must(err)
	for _, option := range options {
		option(Spec{next, j.c.steps.Cluster.Servers[0].Binary().Version})
	}
	j.spec = next
}

func (j *Job) key() history.JobKey {
	return history.JobKey{Namespace: j.c.steps.Fit.Namespace(), ID: j.ID}
}

// Update registers the job, with some changes.
func (j *Job) Update(options ...Option) {
	if err := j.TryUpdate(options...); err != nil {
		j.c.t.Fatalf("registering %s: %w", j.ID, err)
	}
}

// TryUpdate is Update for a job that the server may refuse.
func (j *Job) TryUpdate(options ...Option) (refusal error) {
	j.apply(options)
	sent := j.fitted()
	j.c.change(func() error {
		reply, _, err := j.c.API().Jobs().Register(sent, nil)
		if isRefusal(err) {
			refusal = err
			return nil
		} else if err != nil {
			return err
		}
		j.evalID.Store(&reply.EvalID)
		return j.readBack(sent, reply.JobModifyIndex)
	}, "%s %s", wording.Either(j.registered.Load(), "update", "run"), j.ID)
	return refusal
}

// readBack checks that the servers have what was registered at an index.
func (j *Job) readBack(sent *api.Job, index uint64) error {
	kept, _, err := j.c.API().Jobs().Info(j.ID, nil)
	written := kept
	if err == nil && *kept.JobModifyIndex != index {
		// Either the job was registered unchanged, which makes no version, or something else has written it since.
		var versions []*api.Job
		versions, _, _, err = j.c.API().Jobs().Versions(j.ID, false, nil)
		if i := slices.IndexFunc(versions, func(v *api.Job) bool { return *v.JobModifyIndex == index }); i >= 0 {
			written = versions[i]
		}
	}
	if recorder.HasStatus(err, http.StatusNotFound) {
		return nil // a step that runs together with this one has purged it
	} else if err != nil {
		return err
	}
	j.registered.Store(true)
	j.versions[*written.Version] = j.spec
	if *kept.Version < *written.Version {
		// The scenario cannot go on. Settling has the invariants report the loss, which makes it Nomad's failure.
		return cmp.Or(j.c.steps.Settle(), fmt.Errorf("the servers took version %d, and are back at version %d", *written.Version, *kept.Version))
	}
	if lost := jobspec.Lost(sent, written); len(lost) > 0 && *written.JobModifyIndex <= index {
		// A field that the release lacks is the scenario's mistake. One that it has, the invariants report.
		return cmp.Or(j.c.steps.Settle(), fmt.Errorf("the server silently dropped %s", lost))
	}
	return nil
}

// isRefusal tells a server's own answer from a failure to get one. Nomad gives both as status 500.
func isRefusal(err error) bool {
	answer, ok := errors.AsType[api.UnexpectedResponseError](err)
	return ok && answer.StatusCode() <= http.StatusInternalServerError &&
		!slices.Contains([]int{http.StatusForbidden, http.StatusTooManyRequests}, answer.StatusCode()) && !noAnswer.MatchString(answer.Body())
}

var noAnswer = regexp.MustCompile(`(?i)no cluster leader|no path to|leadership lost|not the leader|failed to get conn|deadline (exceeded|reached)|i/o timeout|\bEOF\b`)

// Plan has the scheduler try the job, and returns whether all of it would be placed, or the server's refusal.
func (j *Job) Plan() (fits bool, refusal error) {
	plan, _, err := j.c.API().Jobs().Plan(j.fitted(), false, nil)
	if err != nil && !isRefusal(err) {
		j.c.t.Fatalf("planning %s: %w", j.ID, err)
	}
	return err == nil && len(plan.FailedTGAllocs) == 0, err
}

// trigger takes a step that makes an evaluation.
func (j *Job) trigger(step string, action func(*api.Jobs) (string, error)) {
	j.c.change(func() error {
		evalID, err := action(j.c.API().Jobs())
		j.evalID.Store(&evalID)
		return err
	}, "%s", step)
}

// Stop stops the job.
func (j *Job) Stop() { j.deregister("stop", false) }

// Purge stops the job, and has the servers forget it.
func (j *Job) Purge() {
	j.c.skipIfUnsafe(j.c.steps.Fit.PurgeHazard())
	j.deregister("purge", true)
	j.registered.Store(false)
}

func (j *Job) deregister(verb string, purge bool) {
	j.trigger(verb+" "+j.ID, func(jobs *api.Jobs) (string, error) {
		evalID, _, err := jobs.Deregister(j.ID, purge, nil)
		return evalID, err
	})
}

// Revert goes back to a version that [Job.Update] made.
func (j *Job) Revert(version uint64) {
	if j.spec = j.versions[version]; j.spec == nil {
		j.c.t.Fatalf("no update of %s made version %d", j.ID, version)
	}
	j.trigger(fmt.Sprintf("revert %s to version %d", j.ID, version), func(jobs *api.Jobs) (string, error) {
		reply, _, err := jobs.Revert(j.ID, version, nil, nil, "", "")
		return history.Value(reply).EvalID, err
	})
}

// Scale sets the count of the job's group.
func (j *Job) Scale(count int) {
	j.apply([]Option{Count(count)})
	j.trigger(fmt.Sprintf("scale %s to %d", j.ID, count), func(jobs *api.Jobs) (string, error) {
		reply, _, err := jobs.Scale(j.ID, *j.spec.TaskGroups[0].Name, &count, "", false, nil, nil)
		return history.Value(reply).EvalID, err
	})
}

// Evaluate has the scheduler look at the job again.
func (j *Job) Evaluate() { j.evaluate("evaluate", api.EvalOptions{}) }

// ForceReschedule has failed allocations replaced now, whatever the reschedule block says.
func (j *Job) ForceReschedule() {
	j.evaluate("force a reschedule of", api.EvalOptions{ForceReschedule: true})
}

func (j *Job) evaluate(verb string, options api.EvalOptions) {
	j.trigger(verb+" "+j.ID, func(jobs *api.Jobs) (string, error) {
		evalID, _, err := jobs.EvaluateWithOpts(j.ID, options, nil)
		return evalID, err
	})
}

// fitted returns the job as the cluster is to get it.
func (j *Job) fitted() *api.Job {
	needs := j.c.steps.Needs
	for _, group := range j.spec.TaskGroups {
		for _, task := range group.Tasks {
			r := history.Value(task.Resources)
			j.c.require(needs.Fills || !cluster.IsLarge(max(history.Value(r.CPU), history.Value(r.MemoryMB))), "Fills", "has a large task")
			j.c.require(needs.Volumes || needs.Disruptive() || len(task.VolumeMounts) == 0, "Volumes", "mounts a volume")
		}
		for _, network := range group.Networks {
			for _, port := range network.ReservedPorts {
				j.c.blockSpareAddresses(port.Value)
			}
		}
		for _, service := range group.Services {
			j.c.require(needs.HTTP || len(service.Checks) == 0, "HTTP", "has a service check")
		}
	}
	j.c.skipIfUnsafe(j.c.steps.Fit.JobHazard(j.spec))
	job, err := jobspec.Clone(j.spec)
	j.c.steps.Must(err)
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if j.inDocker {
				runtimes.InContainer(task, group, runtimes.Image)
			}
		}
	}
	job, err = j.c.steps.Fit.Job(job)
	j.c.steps.Must(err)
	// A server's refusal can quote a job that never gets into the history.
	j.c.steps.Text.Job(job)
	return job
}

// blockSpareAddresses runs idle tasks that hold a static port on all but one address of each node. Nomad gives a port
// out once for each address, such as IPv4 and IPv6, and scenarios assume once for each node.
func (c *Cluster) blockSpareAddresses(port int) {
	if slices.Contains(c.blockedPorts, port) {
		return
	}
	c.blockedPorts = append(c.blockedPorts, port)
	for i, datacenter := range c.steps.Needs.ClientDatacenters() {
		node := c.Client(i + 1)
		if n := c.steps.Fit.SpareAddresses(node.NodeID); n > 0 {
			c.Run("service", Named("ballast"), Datacenters(datacenter), PinTo(node), Count(n), StaticPort(port), Env("LISTEN", "")).AwaitRunning(n)
		}
	}
}
