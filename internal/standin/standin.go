// Package standin rewrites a real job to run on local hosts, which have no Consul, Vault or network and only some runtimes,
// and keeps what the scheduler looks at.
package standin

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
)

// Missing lists what a job needs that local hosts lack, such as `task web/app needs the docker driver`. It is empty
// exactly when [Replace] would change nothing.
func Missing(job *api.Job, has runtimes.Set) []string {
	// Rewrite a copy, so that Missing and Replace cannot disagree.
	clone, _ := jobspec.Clone(job) // a job that came from JSON always marshals
	return rewrite(clone, has, false).missing
}

// Replace puts a stand-in, which runs our own script, in place of each task that cannot run on local hosts. It returns a
// line for each part of the job that lost something.
func Replace(job *api.Job, has runtimes.Set) (dropped []string) {
	return rewrite(job, has, false).dropped
}

// ReplaceAll is Replace for a job whose own programs must not run here: every task gets a stand-in.
func ReplaceAll(job *api.Job, has runtimes.Set) (dropped []string) {
	return rewrite(job, has, true).dropped
}

// DropServices removes only what a server refuses without Consul, Vault or a licence, so it validates the rest.
func DropServices(job *api.Job) {
	job.Multiregion = nil
	for _, group := range job.TaskGroups {
		group.Consul = nil
		for _, task := range group.Tasks {
			task.Consul, task.Vault, task.Schedule = nil, nil, nil
			if task.Resources != nil {
				task.Resources.NUMA = nil
			}
		}
		for _, service := range history.ServicesOf(group) {
			service.Cluster = ""
			// A server writes a gateway's configuration to Consul as it registers the job.
			if history.Value(service.Connect).Gateway != nil {
				service.Connect = nil
			}
		}
	}
}

var isRoot = func() bool { return os.Geteuid() == 0 }

type rewriter struct {
	has              runtimes.Set
	everyTask        bool
	missing, dropped []string
}

func rewrite(job *api.Job, has runtimes.Set, everyTask bool) *rewriter {
	r := &rewriter{has: has, everyTask: everyTask}
	p := r.part("job " + history.Value(job.ID))
	if region := history.Value(job.Region); region != "" && region != api.GlobalRegion {
		p.lacks("the region %s", region)
		p.drop(job.Region, "region %s", region)
		job.Region = nil
	}
	if job.Multiregion != nil {
		p.lacks("several regions")
		p.drop(job.Multiregion, "multiregion")
		job.Multiregion = nil
	}
	job.Constraints = p.constraints(job.Constraints)
	job.Constraints = p.finish(job.Constraints)

	batch := slices.Contains([]string{api.JobTypeBatch, api.JobTypeSysbatch}, history.Value(job.Type))
	for _, group := range job.TaskGroups {
		r.group(group, batch)
	}
	return r
}

// part is a job, a group or a task, with what it has lost so far.
type part struct {
	*rewriter
	name   string
	losses []string
	// Changing a dropped value must still update the job in the same way. So destructive is hashed into env or meta,
	// where a change restarts the tasks, and inPlace into a constraint, where it does not.
	destructive, inPlace []any
}

func (r *rewriter) part(name string) *part { return &part{rewriter: r, name: name} }

func (p *part) lacks(format string, args ...any) {
	if need := p.name + " needs " + fmt.Sprintf(format, args...); !slices.Contains(p.missing, need) {
		p.missing = append(p.missing, need)
	}
}

func (p *part) describe(format string, args ...any) {
	if loss := fmt.Sprintf(format, args...); !slices.Contains(p.losses, loss) {
		p.losses = append(p.losses, loss)
	}
}

// drop notes the loss of a value that Nomad changes in place.
func (p *part) drop(value any, format string, args ...any) {
	p.inPlace = append(p.inPlace, value)
	p.describe(format, args...)
}

// dropDestructive notes the loss of a value whose change restarts the tasks.
func (p *part) dropDestructive(value any, format string, args ...any) {
	p.destructive = append(p.destructive, value)
	p.describe(format, args...)
}

// finish records the part's losses, and adds the digest of inPlace as a constraint that every node meets.
func (p *part) finish(constraints []*api.Constraint) []*api.Constraint {
	if len(p.losses) > 0 {
		p.dropped = append(p.dropped, p.name+": "+strings.Join(p.losses, ", "))
	}
	if len(p.inPlace) == 0 {
		return constraints
	}
	return append(constraints, api.NewConstraint("${meta.stand_in}", "!=", digest(p.inPlace)))
}

func digest(values []any) string {
	text, _ := json.Marshal(values) // parts of a job; the keys of maps come out sorted
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// absentAttributes are the prefixes of the node attributes that come from a service or a plugin. Servers add constraints
// on these, so a job that is copied from `nomad job inspect` has some.
var absentAttributes = []string{"consul.", "unique.consul.", "vault.", "plugins.", "driver."}

func (p *part) constraints(constraints []*api.Constraint) []*api.Constraint {
	return slices.DeleteFunc(constraints, func(c *api.Constraint) bool {
		name, isAttribute := strings.CutPrefix(strings.TrimSuffix(c.LTarget, "}"), "${attr.")
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		metWhenAbsent := slices.Contains([]string{"!=", "not", api.ConstraintAttributeIsNotSet}, c.Operand)
		if !isAttribute || metWhenAbsent || !slices.ContainsFunc(absentAttributes, hasPrefix) || hasPrefix("driver.raw_exec") || hasPrefix("driver.exec") && isRoot() ||
			hasPrefix("driver.docker") && p.has.Docker || hasPrefix("plugins.cni.") && p.has.Bridge {
			return false
		}
		p.lacks("the attribute %s", name)
		p.drop(c, "constraint on %s", name)
		return true
	})
}
