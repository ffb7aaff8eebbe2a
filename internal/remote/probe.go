package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// chooseRuntimes runs a probe job with each driver, since a healthy driver may still lack busybox or a shell.
func (c *Cluster) chooseRuntimes(ctx context.Context) error {
	failures := map[*member]string{}
	best := func(mounting bool, nodes []*member) (best Runtime, works []*member, err error) {
		for _, r := range preferred {
			offering := slices.DeleteFunc(slices.Clone(nodes), func(m *member) bool { return !m.offers(r) })
			if mounting && r.Driver == rawExec || len(offering) <= len(works) {
				continue
			}
			working, err := c.try(ctx, r, mounting, offering, failures)
			if err != nil {
				return best, nil, err
			} else if len(working) > len(works) {
				best, works = r, working
			}
		}
		return best, works, nil
	}

	var works []*member
	var err error
	if c.plain, works, err = best(false, c.clients); err != nil {
		return err
	}
	for _, m := range c.clients {
		if !slices.Contains(works, m) {
			c.leftOut = append(c.leftOut, m.Name+" "+cmp.Or(failures[m], "lacks the driver "+c.plain.Driver))
		}
	}
	c.clients = works
	c.isolated, works, err = best(true, slices.DeleteFunc(slices.Clone(works), func(m *member) bool { return !m.hasVolumes() }))
	for _, m := range works {
		m.mounts = true
	}
	return err
}

// probe is a job with a small task for each node.
func probe(id string, mounting bool, nodes []*member) *api.Job {
	job := &api.Job{ID: &id, Type: new(api.JobTypeBatch), Datacenters: []string{"dc1"}}
	for _, m := range nodes {
		task := api.NewTask("main", rawExec).Require(&api.Resources{CPU: new(20), MemoryMB: new(64)})
		group := api.NewTaskGroup(m.NodeID, 1).AddTask(task).Constrain(api.NewConstraint(nodeID, "=", m.NodeID))
		group.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
		group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
		script := "true"
		if mounting {
			group.Volumes = map[string]*api.VolumeRequest{}
			for _, name := range cluster.Volumes {
				group.Volumes[name] = &api.VolumeRequest{Name: name, Type: "host", Source: name}
				task.VolumeMounts = append(task.VolumeMounts, &api.VolumeMount{Volume: &name, Destination: new("/mnt/" + name)})
				script += strings.ReplaceAll(` && test -w /mnt/V && test "$(/bin/busybox cat /mnt/V/name)" = V`, "V", name)
			}
		}
		task.SetConfig("command", sandbox.Busybox).SetConfig("args", []string{"sh", "-c", script})
		job.AddTaskGroup(group)
	}
	if mounting {
		// This group is never placed. It checks that the token may ask for a volume with our prefix.
		unplaced := api.NewTaskGroup("unplaced", 0).AddTask(api.NewTask("main", rawExec).SetConfig("command", sandbox.Busybox))
		unplaced.Volumes = map[string]*api.VolumeRequest{"any": {Name: "any", Type: "host", Source: "any"}}
		job.AddTaskGroup(unplaced)
	}
	return job
}

// driverForbidden matches the refusal of a namespace whose capabilities leave a driver out.
var driverForbidden = regexp.MustCompile(`task drivers? .* not allowed in namespace`)

// probeTimeout allows for pulling an image.
const probeTimeout = 3 * time.Minute

// try runs a task on each node, and returns those on which it worked. It also shows whether the token is enough.
func (c *Cluster) try(ctx context.Context, r Runtime, mounting bool, nodes []*member, failures map[*member]string) (works []*member, err error) {
	fit := c.newFit(nodes)
	fit.plain, fit.volumes = r, true
	for _, m := range nodes {
		fit.datacenters["dc1"] = append(fit.datacenters["dc1"], m.Datacenter)
	}
	job, err := fit.Job(probe(fit.Name("probe"), mounting, nodes))
	if err != nil {
		return nil, err
	}
	// No context: an interrupted registration may still take effect, and would leave the job behind.
	reply, _, err := c.api.Jobs().Register(job, nil)
	switch {
	case mounting && recorder.IsDenial(err):
		return nil, nil
	case err != nil && driverForbidden.MatchString(err.Error()):
		for _, m := range nodes {
			failures[m] = fmt.Sprintf("may not use the driver %s in the namespace %s", r.Driver, c.namespace)
		}
		return nil, nil
	case err != nil && strings.Contains(err.Error(), "nonexistent namespace"):
		return nil, fmt.Errorf("NOMAD_NAMESPACE is %q, which the cluster does not have", c.namespace)
	case err != nil:
		return nil, c.denied(err, "submit-job in the namespace "+c.namespace)
	}
	defer func() { err = cmp.Or(err, c.removeJobs(context.WithoutCancel(ctx), fit.prefix)) }()

	began := time.Now()
	var eval history.Eval
	var allocs []history.Alloc
	err = cluster.PollFor(ctx, probeTimeout, "a trial task with the driver "+r.Driver, func(ctx context.Context) error {
		if err := cmp.Or(c.get(ctx, "/v1/evaluation/"+reply.EvalID, &eval), c.get(ctx, "/v1/job/"+*job.ID+"/allocations", &allocs)); err != nil {
			return err
		}
		if eval.Status == api.EvalStatusPending || slices.ContainsFunc(allocs, func(a history.Alloc) bool { return !a.Ended() }) {
			return errors.New("it has not ended")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	took := time.Since(began)
	for _, m := range nodes {
		i := slices.IndexFunc(allocs, func(a history.Alloc) bool { return a.NodeID == m.NodeID })
		if i < 0 {
			failures[m] = "was given no trial task"
		} else if !allocs[i].Succeeded() {
			failures[m] = fmt.Sprintf("cannot run a task with %s (%s)", r.Driver, taskFailure(allocs[i], "main"))
		} else if err := c.checkPermissions(ctx, allocs[i]); err != nil {
			return nil, err
		} else {
			works, c.startLag = append(works, m), max(c.startLag, took)
		}
	}
	return works, nil
}

func taskFailure(a history.Alloc, task string) string {
	for _, event := range a.TaskStates[task].Events {
		if event.Type == api.TaskDriverFailure || event.Type == api.TaskSetupFailure || event.Type == api.TaskTerminated {
			return fmt.Sprintf("%.200s", wording.OneLine(event.DisplayMessage))
		}
	}
	return a.ClientStatus
}

// checkPermissions checks that the token may read and signal an allocation. Only an ACL denial is an error.
func (c *Cluster) checkPermissions(ctx context.Context, a history.Alloc) error {
	if err := c.get(ctx, "/v1/client/fs/ls/"+a.ID+"?path=alloc/logs", new([]struct{})); recorder.IsDenial(err) {
		return c.denied(err, "read-fs in the namespace "+c.namespace)
	}
	if err := c.kill(ctx, a); recorder.IsDenial(err) {
		return c.denied(err, "alloc-lifecycle in the namespace "+c.namespace)
	}
	return nil
}
