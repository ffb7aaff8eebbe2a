package invariant

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// fit is whether a group fits on a node, with the reason if the answer is not yes.
type fit struct {
	answer
	reason string
	// kind is set where a node does not fit whatever its load.
	kind string
}

// lower keeps the first reason for the worst answer.
func (f *fit) lower(to answer, format string, args ...any) {
	if to > f.answer {
		*f = fit{answer: to, reason: fmt.Sprintf(format, args...)}
	}
}

// ruleOut lowers the answer to no, with the kind of violation that a placement there would be.
func (f *fit) ruleOut(kind, format string, args ...any) {
	if f.answer != no {
		*f = fit{no, fmt.Sprintf(format, args...), kind}
	}
}

// inScope reports whether a node is in a job's datacenters and pool.
func inScope(node *history.Node, job *api.Job) (f fit) {
	inDatacenter := slices.ContainsFunc(job.Datacenters, func(pattern string) bool {
		matched, _ := path.Match(pattern, node.Datacenter)
		return matched || pattern == "*" || pattern == node.Datacenter
	})
	if !inDatacenter {
		f.ruleOut("wrong-datacenter", "its datacenter %s is not among %v", node.Datacenter, job.Datacenters)
	}
	want, have := cmp.Or(history.Value(job.NodePool), api.NodePoolDefault), cmp.Or(node.NodePool, api.NodePoolDefault)
	if want != api.NodePoolAll && want != have {
		f.ruleOut("wrong-pool", "it is in the pool %s, not %s", have, want)
	}
	return f
}

// fits reports whether a node is the kind that a group asks for, however full it
// is. allocName, which per_alloc volumes go by, may be empty.
func (ix *queries) fits(node *history.Node, v version, allocName string) fit {
	f := ix.fitsButForCSI(node, v, allocName)
	for _, request := range history.CSIRequests(v.group) {
		f.lower(maybe, "the volume %s cannot be followed", request.Source)
	}
	return f
}

// fitsButForCSI leaves out CSI volumes, since whether a node can have one depends on the moment.
func (ix *queries) fitsButForCSI(node *history.Node, v version, allocName string) fit {
	f := inScope(node, v.job)
	constraints := slices.Concat(v.job.Constraints, v.group.Constraints)
	for _, task := range v.group.Tasks {
		constraints = append(constraints, task.Constraints...)
	}
	for _, c := range constraints {
		if c.Operand == api.ConstraintDistinctHosts {
			continue // it depends on the node's allocations: see distinctHostsConflicts
		}
		if c.Operand == api.ConstraintDistinctProperty {
			// The rest depends on the job's allocations: see sharingProperty.
			c = api.NewConstraint(c.LTarget, api.ConstraintAttributeIsSet, "")
		}
		if truth := ix.satisfies(node, c); truth == no {
			f.ruleOut("constraint-unmet", "it does not meet the constraint %q", c.LTarget+" "+c.Operand+" "+c.RTarget)
		} else {
			f.lower(truth, "the constraint %q cannot be evaluated", c.LTarget+" "+c.Operand+" "+c.RTarget)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.group.Volumes)) {
		request := v.group.Volumes[name]
		source := request.Source
		if i := strings.LastIndexByte(allocName, '['); request.PerAlloc && i >= 0 {
			source += allocName[i:]
		}
		switch volume, has := node.HostVolumes[source]; {
		case request.Type == "csi":
		case request.Type != "host" || request.PerAlloc && allocName == "":
			f.lower(maybe, "the volume %s cannot be followed", source)
		case !has:
			f.ruleOut("volume-missing", "it lacks the volume %s", source)
		case volume.ID == "" && volume.ReadOnly && !request.ReadOnly:
			f.ruleOut("volume-read-only", "its volume %s is read-only", source)
		}
	}
	for _, task := range v.group.Tasks {
		if driver := node.Drivers[task.Driver]; !driver.Detected || !driver.Healthy {
			f.ruleOut("driver-missing", "it has no healthy %s driver", task.Driver)
		}
	}
	return f
}

// distinctHostsConflicts returns the allocations that distinct_hosts keeps a group away from.
func distinctHostsConflicts(v version, neighbours []*history.Alloc) []*history.Alloc {
	distinct := func(c *api.Constraint) bool { return c.Operand == api.ConstraintDistinctHosts && c.RTarget != "false" }
	wholeJob := slices.ContainsFunc(v.job.Constraints, distinct)
	// The system scheduler ignores distinct_hosts, and runs every group on every node.
	if v.perNode() || !wholeJob && !slices.ContainsFunc(v.group.Constraints, distinct) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(neighbours), func(a *history.Alloc) bool {
		return a.JobID != *v.job.ID || a.Namespace != *v.job.Namespace || !wholeJob && a.TaskGroup != *v.group.Name
	})
}
