package repro

import (
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/standin"
)

// targetLacks is an error that makes the file unsupported.
type targetLacks string

func (l targetLacks) Error() string { return string(l) }

// checkJob refuses or adapts a job that cannot run here, or it would look as if Nomad had rightly left it unplaced.
func (p *interpreter) checkJob(job *api.Job) (changed bool, err error) {
	for _, group := range job.TaskGroups {
		for _, task := range history.Value(group).Tasks {
			if history.Value(task).Driver == "exec" && os.Geteuid() != 0 {
				return false, targetLacks("the exec driver needs root")
			}
		}
	}
	// The job may have more than the archive shows, such as a file of this machine's.
	p.Text.Job(job)
	if p.StandIn {
		return p.UseStandIns(job, p.Dropped), nil
	}
	if missing := standin.Missing(job, p.Cluster.Runtimes); len(missing) > 0 {
		return false, fmt.Errorf("local hosts cannot run the job %q: %s; give the cluster with=docker,bridge,csi, or use --stand-in to replace what they lack",
			history.Value(job.ID), strings.Join(missing, "; "))
	}
	return false, nil
}
