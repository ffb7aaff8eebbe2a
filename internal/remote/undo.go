package remote

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
)

// ticket says how to undo what a scenario does through the API.
type ticket struct {
	Prefix string `json:"Prefix"`
	// Volumes is set if the scenario may create volumes.
	Volumes bool `json:"Volumes"`
	// Eligible has the IDs of the nodes to make eligible again.
	Eligible []string `json:"Eligible"`
	// These are the original values, set only if the scenario may change them.
	Preemption *api.PreemptionConfig `json:"Preemption"`
	Pools      []string              `json:"Pools"`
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
		err = errors.Join(err, retry(ctx, "the node "+id+" to be eligible again", func(ctx context.Context) error { return c.makeEligible(ctx, id) }))
	}
	if t.Preemption != nil {
		err = errors.Join(err, c.setPreemption(ctx, *t.Preemption))
	}
	return err
}

// retry tries for a while, so that an election or one lost request leaves nothing of ours behind.
func retry(ctx context.Context, what string, undo func(context.Context) error) error {
	return cluster.PollFor(ctx, 20*time.Second, what, undo)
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

// removeNewPools removes the node pools that the servers created for our clients' configuration.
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
