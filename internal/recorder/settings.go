package recorder

import (
	"cmp"
	"path"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// AgentSelf is the part of an agent's answer to /v1/agent/self that a history keeps.
type AgentSelf struct {
	Config struct {
		LeaveOnInt          bool
		DataDir, Datacenter string
		Client              struct {
			history.NodeSettings
			MaxKillTimeout, AllocDir                    string
			GCMaxAllocs                                 int
			GCDiskUsageThreshold, GCInodeUsageThreshold float64
			Drain                                       *struct {
				Deadline                string
				Force, IgnoreSystemJobs bool
			}
			Reserved struct {
				CPU, MemoryMB, DiskMB int64
				ReservedPorts         string
			}
			TemplateConfig struct{ Wait struct{ Min time.Duration } }
		}
		Server struct {
			JobGCThreshold, EvalGCThreshold, BatchEvalGCThreshold, DeploymentGCThreshold, NodeGCThreshold string
		}
	}
}

// defaultDrainDeadline is that of a drain_on_shutdown block that names none.
const defaultDrainDeadline = time.Hour

// Settings returns the record of the agent on a host.
func (agent AgentSelf) Settings(host string) *history.Settings {
	client, server := agent.Config.Client, agent.Config.Server
	s := &history.Settings{Host: host, MaxKillTimeout: duration(client.MaxKillTimeout, 0), TemplateWait: client.TemplateConfig.Wait.Min}
	s.Reserved.CPU.Shares, s.Reserved.Memory.MemoryMB, s.Reserved.Disk.DiskMB = client.Reserved.CPU, client.Reserved.MemoryMB, client.Reserved.DiskMB
	s.Reserved.Networks.ReservedHostPorts = client.Reserved.ReservedPorts
	s.AllocDir = cmp.Or(client.AllocDir, path.Join(agent.Config.DataDir, "alloc"))
	s.Node = client.NodeSettings
	s.Node.Datacenter = agent.Config.Datacenter
	s.GCMaxAllocs, s.GCDiskThreshold = client.GCMaxAllocs, min(client.GCDiskUsageThreshold, client.GCInodeUsageThreshold)
	if drain := client.Drain; drain != nil && agent.Config.LeaveOnInt {
		s.DrainOnShutdown = &history.Drain{Deadline: duration(drain.Deadline, defaultDrainDeadline), IgnoreSystemJobs: drain.IgnoreSystemJobs}
		if drain.Force {
			s.DrainOnShutdown.Deadline = -1
		}
	}
	s.GCThresholds = map[history.Kind]time.Duration{}
	for _, threshold := range []struct {
		kind history.Kind
		text string
	}{
		{history.KindJob, server.JobGCThreshold}, {history.KindDeployment, server.DeploymentGCThreshold}, {history.KindNode, server.NodeGCThreshold},
		// Whether an evaluation is a batch job's is not always known, so the shorter of the two counts.
		{history.KindEval, server.EvalGCThreshold}, {history.KindEval, server.BatchEvalGCThreshold},
	} {
		if d, other := duration(threshold.text, 0), s.GCThresholds[threshold.kind]; d > 0 && (other == 0 || d < other) {
			s.GCThresholds[threshold.kind] = d
		}
	}
	return s
}

// duration reads a setting that the agent has checked, and that may be unset.
func duration(text string, unset time.Duration) time.Duration {
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	return unset
}
