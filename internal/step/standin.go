package step

import (
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/standin"
)

// UseStandIns replaces what a job needs and the cluster lacks, and reports whether there was anything. What is dropped goes
// into the history, and to tell if that is not nil.
func (r *Runner) UseStandIns(job *api.Job, tell func(note string)) (changed bool) {
	has := r.Cluster.Runtimes
	has.Docker = has.Docker && r.Cluster.HasImages(r.ctx, job)
	if len(standin.Missing(job, has)) == 0 {
		return false
	}
	for _, dropped := range standin.Replace(job, has) {
		note := r.Text.Scrub(fmt.Sprintf("the stand-ins for the job %q drop from %s", history.Value(job.ID), dropped))
		if r.Note("%s", note); tell != nil {
			tell(note)
		}
	}
	return true
}
