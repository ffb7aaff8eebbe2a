package remote

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// hazard returns why an action could crash an agent of this release, or "" if it is safe or disruption is allowed. It
// goes by what a scenario does and not by what it declares, so that it covers users' scenarios too.
func (f *Fit) hazard(what string, safe ...release.Feature) string {
	if f.disrupt || !slices.ContainsFunc(safe, func(feature release.Feature) bool { return !f.nomad.Has(feature) }) {
		return ""
	}
	return "on this release " + what + " can crash an agent, which takes --allow-disruption or NOMAD_E2E_DISRUPT=1"
}

func (f *Fit) PurgeHazard() string {
	return f.hazard("a purge", release.SafePurge, release.SafePurgeWhileBusy)
}

func (f *Fit) JobHazard(job *api.Job) string {
	if kind := history.Value(job.Type); kind == api.JobTypeSystem || kind == api.JobTypeSysbatch {
		if hazard := f.hazard("a system job", release.SafeSystemJobs); hazard != "" {
			return hazard
		}
	}
	if slices.ContainsFunc(job.TaskGroups, history.HasInterpolatedCheck) {
		return f.hazard("an interpolated service check", release.SafeInterpolatedChecks)
	}
	return ""
}
