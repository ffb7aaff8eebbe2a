package combine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// prepare makes what the jobs rely on.
func (w *script) prepare() {
	w.configureScheduler("-memory-oversubscription=true", func(c *api.SchedulerConfiguration) { c.MemoryOversubscriptionEnabled = true })
	made := map[string]bool{api.DefaultNamespace: true}
	for _, j := range w.jobs {
		if name := j.Namespace(); !made[name] {
			made[name] = true
			w.command("namespace apply "+name, func(_ *step.Runner, server *api.Client) error {
				return errorOf2(server.Namespaces().Register(&api.Namespace{Name: name}, nil))
			})
		}
	}
	w.putVariables()
	for _, j := range w.jobs {
		if j.Features["csi_volume"] != "" {
			w.createCSIVolume(j)
		}
	}
	users := slices.DeleteFunc(slices.Clone(w.jobs), func(j *job) bool { return j.Features["dynamic_volume"] == "" })
	for _, j := range users {
		w.createVolume(j, victim)
		w.createVolume(j, second)
	}
	if len(users) > 0 {
		last := &w.moves[len(w.moves)-1]
		create := last.call
		// The CLI waits for each volume. A client reports only every few seconds, so a run waits once, for them all.
		last.call = func(steps *step.Runner) error {
			if err := create(steps); err != nil {
				return err
			}
			return awaitVolumes(steps)
		}
	}
}

func (w *script) createVolume(j *job, host string) {
	name, modes := j.Volume(), wording.Either(j.volumeModes == nil, jobfeature.VolumeModes, j.volumeModes)
	w.about(j, "volume create", w.attach(name+"-"+host+".hcl", jobfeature.VolumeHCL(name, host, modes)), func(r request) error {
		volume := &api.HostVolume{Name: name, Namespace: r.write.Namespace, PluginID: "mkdir", NodeID: nodeID(r.steps, host)}
		for _, mode := range modes {
			volume.RequestedCapabilities = append(volume.RequestedCapabilities, &api.HostVolumeCapability{
				AccessMode: api.HostVolumeAccessMode(mode), AttachmentMode: api.HostVolumeAttachmentModeFilesystem,
			})
		}
		return errorOf3(r.HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: volume}, r.write))
	})
}

func awaitVolumes(steps *step.Runner) error {
	return cluster.Poll(steps.Context(), "the volumes to be ready", func(ctx context.Context) error {
		everywhere := &api.QueryOptions{Namespace: api.AllNamespacesNamespace}
		volumes, _, err := steps.Cluster.API().HostVolumes().List(&api.HostVolumeListRequest{}, everywhere.WithContext(ctx))
		if slices.ContainsFunc(volumes, func(v *api.HostVolumeStub) bool { return v.State != api.HostVolumeStateReady }) {
			return errors.New("some are not")
		}
		return err
	})
}

func nodeID(steps *step.Runner, host string) string { return steps.Cluster.Agent(host).Node().ID }

func (w *script) configureScheduler(flags string, change func(*api.SchedulerConfiguration)) {
	w.command("operator scheduler set-config "+flags, func(steps *step.Runner, server *api.Client) error {
		now, _, err := server.Operator().SchedulerGetConfiguration(nil)
		if err != nil {
			return err
		}
		change(now.SchedulerConfig)
		return cmp.Or(errorOf3(server.Operator().SchedulerSetConfiguration(now.SchedulerConfig, nil)), steps.Audit())
	})
}

func (w *script) allowPreemption() {
	w.configureScheduler("-preempt-service-scheduler=true -preempt-batch-scheduler=true -preempt-sysbatch-scheduler=true", func(c *api.SchedulerConfiguration) {
		c.PreemptionConfig = api.PreemptionConfig{SystemSchedulerEnabled: true, SysBatchSchedulerEnabled: true, BatchSchedulerEnabled: true, ServiceSchedulerEnabled: true}
	})
}

func (w *script) drain(host string, deadline time.Duration, ignoreSystem bool) {
	w.beginDrain(host, deadline, ignoreSystem)
	w.settle()
}

// beginDrain takes a deadline as the API does: zero is none, and a negative one forces the drain.
func (w *script) beginDrain(host string, deadline time.Duration, ignoreSystem bool) {
	flag := map[int]string{-1: "-force", 0: "-no-deadline", 1: "-deadline=" + deadline.String()}[cmp.Compare(deadline, 0)]
	w.command(fmt.Sprintf("node drain -enable -yes -detach %s -ignore-system=%t $%s", flag, ignoreSystem, host), func(steps *step.Runner, server *api.Client) error {
		return errorOf2(server.Nodes().UpdateDrain(nodeID(steps, host), &api.DrainSpec{Deadline: deadline, IgnoreSystemJobs: ignoreSystem}, false, nil))
	})
}

// endDrain also makes the node eligible.
func (w *script) endDrain(host string) {
	w.command("node drain -disable -yes $"+host, func(steps *step.Runner, server *api.Client) error {
		return errorOf2(server.Nodes().UpdateDrain(nodeID(steps, host), nil, true, nil))
	})
	w.settle()
}

func (w *script) setEligible(host string, eligible bool) {
	w.command("node eligibility "+wording.Either(eligible, "-enable", "-disable")+" $"+host, func(steps *step.Runner, server *api.Client) error {
		return errorOf2(server.Nodes().ToggleEligibility(nodeID(steps, host), eligible, nil))
	})
	w.settle()
}

// applyMeta changes the victim. It takes KEY=VALUE, or a key alone to remove it.
func (w *script) applyMeta(pair string) {
	key, value, isSet := strings.Cut(pair, "=")
	w.command("node meta apply -node-id $"+victim+" "+wording.Either(isSet, pair, "-unset="+key), func(steps *step.Runner, server *api.Client) error {
		request := &api.NodeMetaApplyRequest{NodeID: nodeID(steps, victim), Meta: map[string]*string{key: wording.Either(isSet, &value, nil)}}
		return errorOf2(server.Nodes().Meta().Apply(request, nil))
	})
	w.settle()
}

func (w *script) collectGarbage() {
	w.command("system gc", func(_ *step.Runner, server *api.Client) error { return server.System().GarbageCollect() })
	w.settle()
}

// saveSnapshot has the server write a snapshot, so that it starts from that and not from its log.
func (w *script) saveSnapshot() {
	w.command("operator snapshot save state.snap", func(_ *step.Runner, server *api.Client) error {
		snapshot, err := server.Operator().Snapshot(nil)
		if err != nil {
			return err
		}
		defer snapshot.Close()
		return errorOf2(io.Copy(io.Discard, snapshot))
	})
}

// restart stops and starts an agent, on the release under test, and waits until it takes requests again.
func (w *script) restart(host string) {
	w.inject(fault.Stop, host)
	w.inject(fault.Start, host)
}
