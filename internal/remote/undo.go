package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// ticket says how to undo what a scenario does through the API. On a provisioned
// cluster the first host keeps a copy, for the next run to find if this one is killed.
type ticket struct {
	Prefix string
	// Volumes says that it may have made some.
	Volumes bool
	// Eligible has the IDs of the nodes to make so.
	Eligible []string
	// These are how things were, if it may change them.
	Preemption *api.PreemptionConfig
	Pools      []string
}

func (t *ticket) path() string { return host.StateDir + "/ticket-" + t.Prefix }

func (c *Cluster) issueTicket(ctx context.Context, l *Lease) (*ticket, error) {
	t := &ticket{Prefix: l.Fit.prefix, Volumes: l.needs.Disruptive() && c.Nomad.Version.Has(release.DynamicHostVolumes)}
	if l.needs.Disruptive() && c.provisioned() {
		t.Eligible = nodeIDs(l.held)
		scheduler, _, err := c.api.Operator().SchedulerGetConfiguration(reading(ctx))
		if err != nil {
			return nil, err
		}
		t.Preemption = &scheduler.SchedulerConfig.PreemptionConfig
	}
	if len(l.needs.Config) > 0 && c.Nomad.Version.Has(release.NodePools) {
		var err error
		if t.Pools, err = c.pools(ctx); err != nil {
			return nil, err
		}
	}
	if !c.provisioned() {
		return t, nil
	}
	text, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	_, err = c.hosts[0].host().Run(ctx, `printf %s "$TEXT" >"$FILE"`, "TEXT="+string(text), "FILE="+t.path())
	return t, err
}

func (c *Cluster) staleTickets() (tickets []*ticket, err error) {
	files, err := c.hosts[0].host().ReadFiles(host.StateDir, "ticket-*")
	for _, text := range files {
		// One that is not whole was never acted on.
		if t := new(ticket); json.Unmarshal(text, t) == nil && t.Prefix != "" {
			tickets = append(tickets, t)
		}
	}
	return tickets, err
}

// undo goes on after an error, so that as little as possible is left.
func (c *Cluster) undo(ctx context.Context, t *ticket, keepJobs bool) (err error) {
	if !keepJobs {
		err = c.removeJobs(ctx, t.Prefix)
		if t.Volumes {
			err = errors.Join(err, c.removeVolumes(ctx, t.Prefix))
		}
		if t.Pools != nil {
			err = errors.Join(err, c.removeNewPools(ctx, t.Pools))
		}
	}
	for _, id := range t.Eligible {
		err = errors.Join(err, insist(ctx, "the node "+id+" to be eligible again", func(ctx context.Context) error { return c.makeEligible(ctx, id) }))
	}
	if t.Preemption != nil {
		err = errors.Join(err, c.setPreemption(ctx, *t.Preemption))
	}
	if err == nil && c.provisioned() {
		_, err = c.hosts[0].host().Run(ctx, `rm -f "$FILE"`, "FILE="+t.path())
	}
	return err
}

// insist keeps an election, or one lost request, from leaving something of ours behind.
func insist(ctx context.Context, what string, undo func(context.Context) error) error {
	return cluster.PollFor(ctx, 20*time.Second, what, undo)
}

// endTimeout is how long the clients get to end our tasks, which are being killed.
const endTimeout = 45 * time.Second

// removeJobs ends the tasks before it purges, since a purged job's can no longer be signalled.
func (c *Cluster) removeJobs(ctx context.Context, prefix string) error {
	scope := recorder.Scope{Namespace: c.namespace, JobPrefix: prefix}
	deregister := func(options api.DeregisterOptions) error {
		return insist(ctx, "our jobs to be stopped", func(ctx context.Context) error {
			jobs, _, err := c.api.Jobs().List(scope.Query(history.KindJob).WithContext(ctx))
			return cmp.Or(err, cluster.Each(jobs, func(job *api.JobListStub) error {
				_, _, err := c.api.Jobs().DeregisterOpts(job.ID, &options, writing(ctx))
				return err
			}))
		})
	}
	if err := deregister(api.DeregisterOptions{NoShutdownDelay: true}); err != nil {
		return err
	}
	var index uint64
	err := cluster.PollFor(ctx, endTimeout, "our tasks to end", func(ctx context.Context) error {
		// The leader goes through all its allocations for this, so it is asked again only after a change.
		var allocs []history.Alloc
		query := scope.Query(history.KindAlloc).WithContext(ctx)
		query.WaitIndex, query.WaitTime = index, 500*time.Millisecond
		meta, err := c.api.Raw().Query("/v1/allocations?task_states=false", &allocs, query)
		if err != nil {
			return err
		}
		index = meta.LastIndex
		allocs = slices.DeleteFunc(allocs, func(a history.Alloc) bool { return a.Ended() || !strings.HasPrefix(a.JobID, prefix) })
		left := c.killOnHosts(ctx, prefix)
		for _, a := range allocs {
			// One that was told to stop earlier is still in its shutdown delay.
			if !a.Wanted() && !c.provisioned() {
				_ = c.kill(ctx, a) // it may have just ended
			}
			left = fmt.Errorf("%s is %s", a.Label(), a.Status())
		}
		return left
	})
	return errors.Join(err, deregister(api.DeregisterOptions{Purge: true}))
}

func (c *Cluster) kill(ctx context.Context, a history.Alloc) error {
	return c.api.Allocations().Signal(&api.Allocation{ID: a.ID, NodeID: a.NodeID, Namespace: a.Namespace}, reading(ctx), "", "SIGKILL")
}

// killOnHosts also reaches tasks that the servers have forgotten. It returns an error if it found any.
func (c *Cluster) killOnHosts(ctx context.Context, prefix string) error {
	return cluster.Each(c.hosts, func(m *member) error {
		if m.Server {
			return nil
		}
		processes, err := m.host().Processes()
		var pids []string
		for _, p := range processes {
			if strings.HasPrefix(p.Env["NOMAD_JOB_NAME"], prefix) {
				pids = append(pids, fmt.Sprint(p.PID))
			}
		}
		if len(pids) == 0 {
			return err
		}
		_, _ = m.host().Run(ctx, "kill -9 "+strings.Join(pids, " ")) // some may have just ended
		return fmt.Errorf("%s has %s", m.spec.Name, wording.Count(len(pids), "task"))
	})
}

func (c *Cluster) removeVolumes(ctx context.Context, prefix string) error {
	volumes, _, err := c.api.HostVolumes().List(nil, reading(ctx))
	if recorder.IsDenial(err) {
		return nil // then we have made none
	}
	for _, volume := range volumes {
		if strings.HasPrefix(volume.Name, prefix) {
			_, _, deleteErr := c.api.HostVolumes().Delete(&api.HostVolumeDeleteRequest{ID: volume.ID}, writing(ctx))
			err = errors.Join(err, deleteErr)
		}
	}
	return err
}

func (c *Cluster) pools(ctx context.Context) (names []string, err error) {
	pools, _, err := c.api.NodePools().List(reading(ctx))
	for _, pool := range pools {
		names = append(names, pool.Name)
	}
	return names, err
}

// removeNewPools removes those that came into being when a client of ours asked for them.
func (c *Cluster) removeNewPools(ctx context.Context, old []string) error {
	names, err := c.pools(ctx)
	for _, name := range names {
		if !slices.Contains(old, name) {
			_, deleteErr := c.api.NodePools().Delete(name, writing(ctx))
			err = errors.Join(err, deleteErr)
		}
	}
	return err
}

func (c *Cluster) makeEligible(ctx context.Context, id string) error {
	var node history.Node
	err := c.get(ctx, "/v1/node/"+id, &node)
	if err == nil && node.DrainStrategy != nil {
		_, err = c.api.Nodes().UpdateDrain(id, nil, true, writing(ctx))
	}
	// The drain may have ended by itself just before, which leaves the node ineligible.
	if err == nil && node.SchedulingEligibility != api.NodeSchedulingEligible {
		_, err = c.api.Nodes().ToggleEligibility(id, true, writing(ctx))
	}
	return err
}

func (c *Cluster) setPreemption(ctx context.Context, was api.PreemptionConfig) error {
	reply, _, err := c.api.Operator().SchedulerGetConfiguration(reading(ctx))
	if err != nil || reply.SchedulerConfig.PreemptionConfig == was {
		return err
	}
	reply.SchedulerConfig.PreemptionConfig = was
	_, _, err = c.api.Operator().SchedulerSetConfiguration(reply.SchedulerConfig, writing(ctx))
	return err
}
