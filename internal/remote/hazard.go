package remote

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// This file keeps scenarios from what is known to crash an agent of some release. It goes by what
// they do and not by what they declare, so that it holds for users' scenarios too.

// hazard words why something is not done, or returns nothing if it is safe or the user allows disruption.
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
