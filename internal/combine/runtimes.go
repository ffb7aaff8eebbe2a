package combine

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/wording"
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
		name: "runtimes_access_modes", rule: "A job that only reads a CSI volume leaves room for a writer, and one that writes does so if the access mode allows.", tasks: runtimeTasks, runtimes: true,
		jobs: accessModeJobs, operation: operation{steps: func(w *script) {
			w.only("first", w.start)
			w.only("second", w.start)
			w.only("second", w.stop)
			w.only("first", w.stop)
		}},
	}, scenario{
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

// accessModeJobs has two jobs for each volume. The first reads or writes, and the second writes.
func accessModeJobs() (jobs []job) {
	for _, mode := range []string{"single", jobfeature.OneWriter, "shared"} {
		for _, readOnly := range []bool{false, true} {
			name, features := mode+wording.Either(readOnly, "-reader", "-writer"), "placement=pinned csi_volume="+mode
			first, second := custom("first-"+name, service, features, "group.volume", fmt.Sprint("read_only = ", readOnly)), custom("second-"+name, service, features)
			first.Slot, second.Slot = len(jobs), len(jobs)
			jobs = append(jobs, first, second)
		}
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
