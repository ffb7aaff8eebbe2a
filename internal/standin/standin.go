// Package standin makes a real job runnable on local hosts, which have no Docker,
// Consul, Vault, plugins or network, and keeps what the scheduler looks at.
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
)

// Missing says what a job needs that local hosts lack, as `task web/app needs the docker driver`.
// It is empty exactly when [Replace] would change nothing.
func Missing(job *api.Job) []string {
	// One walk both finds and replaces, so that the two cannot disagree.
	clone, _ := jobspec.Clone(job) // a job that came from JSON goes back into it
	return rewrite(clone, false).missing
}

// Replace rewrites a job so that it runs on local hosts, with our own task in place of each that
// cannot. It returns a line for each part of the job that lost something.
func Replace(job *api.Job) (dropped []string) { return rewrite(job, false).dropped }

// ReplaceAll is Replace for a job whose own programs must not run here: every task gets a stand-in.
func ReplaceAll(job *api.Job) (dropped []string) { return rewrite(job, true).dropped }

var isRoot = func() bool { return os.Geteuid() == 0 }

type rewriter struct {
	everyTask        bool
	missing, dropped []string
}

func rewrite(job *api.Job, everyTask bool) *rewriter {
	r := &rewriter{everyTask: everyTask}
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
	job.Constraints = p.close(job.Constraints)

	batch := slices.Contains([]string{api.JobTypeBatch, api.JobTypeSysbatch}, history.Value(job.Type))
	for _, group := range job.TaskGroups {
		r.group(group, batch)
	}
	return r
}

// part is a job, a group or a task, with what it has lost so far.
type part struct {
	*rewriter
	name  string
	words []string
	// A change to a dropped value must still update the job, and in the same way. So a digest of the
	// first goes where a change restarts the tasks, and one of the second where a change is made in place.
	destructive, inPlace []any
}

func (r *rewriter) part(name string) *part { return &part{rewriter: r, name: name} }

func (p *part) lacks(format string, args ...any) {
	if need := p.name + " needs " + fmt.Sprintf(format, args...); !slices.Contains(p.missing, need) {
		p.missing = append(p.missing, need)
	}
}

func (p *part) say(format string, args ...any) {
	if word := fmt.Sprintf(format, args...); !slices.Contains(p.words, word) {
		p.words = append(p.words, word)
	}
}

// drop notes the loss of a value that Nomad changes in place.
func (p *part) drop(value any, format string, args ...any) {
	p.inPlace = append(p.inPlace, value)
	p.say(format, args...)
}

// dropDestructive notes the loss of a value whose change restarts the tasks.
func (p *part) dropDestructive(value any, format string, args ...any) {
	p.destructive = append(p.destructive, value)
	p.say(format, args...)
}

// close lists the part's losses, and returns its constraints with one more, which every node meets.
func (p *part) close(constraints []*api.Constraint) []*api.Constraint {
	if len(p.words) > 0 {
		p.dropped = append(p.dropped, p.name+": "+strings.Join(p.words, ", "))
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

// absentAttributes begin the names of what a node gets from a service or a plugin. Servers add
// constraints on these, so that a job copied from `nomad job inspect` has some.
var absentAttributes = []string{"consul.", "unique.consul.", "vault.", "plugins.", "driver."}

func (p *part) constraints(constraints []*api.Constraint) []*api.Constraint {
	return slices.DeleteFunc(constraints, func(c *api.Constraint) bool {
		name, isAttribute := strings.CutPrefix(strings.TrimSuffix(c.LTarget, "}"), "${attr.")
		begins := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		metWhenAbsent := slices.Contains([]string{"!=", "not", api.ConstraintAttributeIsNotSet}, c.Operand)
		if !isAttribute || metWhenAbsent || !slices.ContainsFunc(absentAttributes, begins) || begins("driver.raw_exec") || begins("driver.exec") && isRoot() {
			return false
		}
		p.lacks("the attribute %s", name)
		p.drop(c, "constraint on %s", name)
		return true
	})
}
