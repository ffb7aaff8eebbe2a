package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/csi"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
)

func (a *Agent) installRuntimes(h *host.Local) (err error) {
	c := a.Cluster
	if a.Server || c.Runtimes == (runtimes.Set{}) {
		return nil
	}
	if a.runtimes, err = runtimes.Install(h, c.Runtimes, c.pull); err != nil || !c.Runtimes.CSI {
		return err
	}
	self, err := os.Executable()
	return errors.Join(err, h.LinkProgram(csi.Program, self), c.storage.Connect(h))
}

// pull notes a failure in the history, which would otherwise show only a task that does not start.
func (c *Cluster) pull(ctx context.Context, image string) (string, error) {
	path, err := c.puller(ctx, image)
	if err != nil && ctx.Err() == nil {
		c.Journal.Mark(history.Step, "the image %s cannot be had: %v", image, err)
	}
	return path, err
}

// HasImages reports whether each image of a job's Docker tasks can be had. One that Nomad has yet to interpolate is taken to be.
func (c *Cluster) HasImages(ctx context.Context, job *api.Job) bool {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if image, _ := task.Config["image"].(string); task.Driver == "docker" && !runtimes.IsOurs(image) && !strings.Contains(image, "${") {
				if _, err := c.pull(ctx, image); err != nil {
					return false
				}
			}
		}
	}
	return true
}

// startStoragePlugin returns once each client that has joined has both parts of the plugin. A client waits 5 to 10 s
// before it tells the servers of one.
func (c *Cluster) startStoragePlugin(ctx context.Context) error {
	var datacenters []string
	for _, a := range c.Clients {
		// A configuration file of the scenario's may have moved it.
		datacenters = append(datacenters, a.Datacenter, history.Value(a.Node()).Datacenter)
	}
	datacenters = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(datacenters))), func(name string) bool { return name == "" })
	for _, job := range csi.Jobs(c.Servers[0].Binary().Version, datacenters, host.Dir+"/data") {
		if _, _, err := c.API().Jobs().Register(job, nil); err != nil {
			return fmt.Errorf("registering the CSI plugin: %w", err)
		}
	}
	return Poll(ctx, "the CSI plugin to be healthy", func(context.Context) error {
		for _, a := range c.Clients[:len(c.Clients)-c.late] {
			if node := a.Node(); !node.CSINodePlugins[history.StoragePlugin].Healthy || !node.CSIControllerPlugins[history.StoragePlugin].Healthy {
				return fmt.Errorf("it is not on %s", a.Name)
			}
		}
		return nil
	})
}

// CutRuntimesPower removes from a host, whose processes have been killed, what its runtimes would lose in a reboot.
func (a *Agent) CutRuntimesPower(ctx context.Context) error {
	if a.runtimes == nil {
		return nil
	}
	return a.runtimes.PowerCut(ctx)
}

// EngineLog is what the host's Docker engine has logged, if it has one of ours.
func (a *Agent) EngineLog() []byte {
	if a.runtimes == nil {
		return nil
	}
	return a.runtimes.Log()
}
