package combine

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
)

// runtimeScenarios put containers, bridges and CSI volumes through every fault and operation, and beside every other feature.
// They are not packed with the rest, which then run on machines without them too.
func runtimeScenarios() (all []scenario) {
	for turn, s := range sequences() {
		op := s.joined()
		all = append(all, scenario{
			name: "runtimes_" + op.name, operation: op, tasks: runtimeTasks, runtimes: true,
			rule: fmt.Sprintf("Nomad keeps its promises to jobs with containers, bridges and CSI volumes when %s.", op.story),
			jobs: func() []job { return runtimeJobs(turn) },
		})
	}
	return append(all, scenario{
		name: "runtimes_pairs", rule: "Nomad keeps its promises to jobs that have a container, a bridge and a CSI volume beside each other feature.", tasks: packedTasks, runtimes: true,
		jobs: jobsWithEveryRuntime, operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.each(w.stop)
		}},
	})
}

// runtimeTasks counts the engines and the CSI plugin too.
const runtimeTasks = 25

// runtimeJobs has each runtime in a service. The other types of job take turns with them all.
func runtimeJobs(turn int) []job {
	jobs := []job{
		custom("contained", service, "container=docker bridge=mapped check=tcp lost_after=10m"),
		custom("stored", service, "csi_volume="+[]string{"single", "slow"}[turn%2]),
		custom("everywhere", []string{api.JobTypeSystem, sysbatch}[turn%2], "container=docker port=dynamic csi_volume=readers"),
		custom("working", batch, "bridge=plain csi_volume=shared"),
	}
	for i := range jobs {
		jobs[i].Slot = i
	}
	return jobs
}

// jobsWithEveryRuntime has one choice of each feature that does not stall a job.
func jobsWithEveryRuntime() (jobs []job) {
	p, had := packer{met: map[[2]choice]bool{}}, map[string]bool{}
	for _, jobType := range jobfeature.Types {
		choices := slices.DeleteFunc(choicesOf(jobType), func(c choice) bool {
			skip := had[c.feature] || c.stalls() || jobfeature.Named(c.feature).Alone
			had[c.feature] = had[c.feature] || !skip
			return skip
		})
		for i, features := range p.pack(jobType, choices, 0) {
			pinIfCostly(jobType, features)
			j := jobfeature.Job{Name: fmt.Sprint(jobType, i+1), Type: jobType, Features: features, Slot: len(jobs)}
			jobs = append(jobs, job{Job: j.With("container", "docker").With("bridge", "plain").With("csi_volume", "shared")})
		}
	}
	return jobs
}

func (w *script) createCSIVolume(j *job) {
	v := j.CSIVolume()
	w.about(j, "volume create", w.attach(v.ID+".hcl", v.HCL()), func(r request) error {
		return errorOf3(r.CSIVolumes().Create(&api.CSIVolume{
			ID: v.ID, Name: v.ID, Namespace: r.write.Namespace, PluginID: history.StoragePlugin, Parameters: v.Parameters,
			RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: api.CSIVolumeAccessMode(v.Mode), AttachmentMode: api.CSIVolumeAttachmentModeFilesystem}},
		}, r.write))
	})
}
