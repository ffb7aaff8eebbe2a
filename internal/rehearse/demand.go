package rehearse

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// The properties that a client's configuration sets, besides "meta.NAME".
const (
	datacenter = "node.datacenter"
	class      = "node.class"
	pool       = "node.pool"
)

// properties are the values that a group requires of a client, or that a client must have for its groups.
type properties struct {
	// is holds "" for a property that is not set.
	is    map[string]string
	isNot map[string][]string
}

func (t properties) clone() properties {
	c := properties{map[string]string{}, map[string][]string{}}
	c.add(t)
	return c
}

func (t properties) add(other properties) {
	maps.Copy(t.is, other.is)
	for property, values := range other.isNot {
		t.isNot[property] = slices.Concat(t.isNot[property], values)
	}
}

func (t properties) allows(property, value string) bool {
	has, set := t.is[property]
	return (!set || has == value) && !slices.Contains(t.isNot[property], value)
}

func (t properties) agrees(other properties) bool {
	for _, pair := range [][2]properties{{t, other}, {other, t}} {
		for property, value := range pair[0].is {
			if !pair[1].allows(property, value) {
				return false
			}
		}
	}
	return true
}

// demand is what one group asks of the cluster.
type demand struct {
	properties
	// name has the job's too. Both are empty for what a job asks for all its groups.
	name, group string
	count       int
	// system is true for a system or sysbatch job.
	system bool
	// datacenters may have wildcards.
	datacenters []string
	// varied has the properties in which its clients should differ, with the values that the job names.
	varied map[string][]string
	// If exclusive, no two instances share a client. Two groups with the same claim, such as a port, share none.
	exclusive bool
	claims    []string

	tasks, cpu, memoryMB int
	// volumes are the host volumes that each of its clients has, and ownVolumes those that only one has, by the instance.
	volumes, hostNetworks []string
	ownVolumes            [][]string
	// csi is set if it has a CSI volume.
	csi bool
}

func (d *demand) clone() *demand {
	c := *d
	c.properties, c.varied, c.claims = d.properties.clone(), maps.Clone(d.varied), slices.Clone(d.claims)
	return &c
}

func (d *demand) vary(property string, values ...string) {
	d.varied[property] = slices.Concat(d.varied[property], values)
}

var (
	reference = regexp.MustCompile(`^\$\{((?:meta|attr|node)\.[^${}]+)\}$`)
	notInKey  = regexp.MustCompile(`\W`)
)

// settable returns the property that a target names. One that no client setting controls is rewritten to meta.
func (j *job) settable(target *string) (property string, ok bool) {
	match := reference.FindStringSubmatch(*target)
	if match == nil {
		return "", false
	}
	if property = match[1]; strings.HasPrefix(property, "meta.") || slices.Contains([]string{datacenter, class, pool}, property) {
		return property, true
	}
	property = "meta." + notInKey.ReplaceAllString(property, "_")
	j.note("%s is played by the clients' %s", match[1], property)
	*target = "${" + property + "}"
	return property, true
}

// constrain adds constraints to a demand, and returns those that a client can be made to meet.
func (j *job) constrain(d *demand, constraints []*api.Constraint, where string) []*api.Constraint {
	return slices.DeleteFunc(constraints, func(c *api.Constraint) bool {
		written := strings.TrimSpace(c.LTarget + " " + c.Operand + " " + c.RTarget)
		if j.satisfy(d, c, where) {
			return false
		}
		j.note("%s: the constraint %s is left out, as no local host can be made to meet it", where, written)
		j.leaveOut(d.group, "the constraint "+written)
		return true
	})
}

func (j *job) satisfy(d *demand, c *api.Constraint, where string) bool {
	operator := cmp.Or(c.Operand, "=")
	switch {
	case c.LTarget == "${meta.stand_in}", c.LTarget == "${attr.kernel.name}" && operator == "=" && c.RTarget == "linux":
		return true
	case operator == api.ConstraintDistinctHosts:
		if c.RTarget != "false" {
			d.exclusive, d.claims = true, append(d.claims, j.id()+" "+where)
		}
		return true
	case strings.Contains(c.RTarget, "${"), !slices.Contains(solvable, operator):
		return false
	}
	property, ok := j.settable(&c.LTarget)
	if !ok {
		return false
	}
	value := c.RTarget
	switch operator {
	case api.ConstraintDistinctProperty:
		d.vary(property)
		if limit, _ := strconv.Atoi(value); limit <= 1 {
			d.claims = append(d.claims, j.id()+" "+where)
		}
		d.exclusive = true
		return true
	case api.ConstraintAttributeIsSet:
		d.vary(property)
		value = ""
		fallthrough
	case "!=", "not":
		d.isNot[property] = append(d.isNot[property], value)
		has, set := d.is[property]
		return !set || has != value
	case api.ConstraintAttributeIsNotSet:
		value = ""
	case api.ConstraintSetContainsAny:
		value, _, _ = strings.Cut(value, ",")
	}
	if !d.allows(property, value) || value == "" && (operator != api.ConstraintAttributeIsNotSet || !strings.HasPrefix(property, "meta.")) {
		return false
	}
	d.is[property] = strings.TrimSpace(value)
	return true
}

// solvable are the operators for which a matching value follows directly from the constraint.
var solvable = []string{
	"=", "==", "is", "!=", "not", ">=", "<=", api.ConstraintAttributeIsSet, api.ConstraintAttributeIsNotSet, api.ConstraintDistinctProperty,
	api.ConstraintSetContains, api.ConstraintSetContainsAll, api.ConstraintSetContainsAny,
}

func (j *job) spread(d *demand, spreads []*api.Spread) {
	for _, spread := range spreads {
		// Every client has a name and an ID of its own already.
		if strings.HasPrefix(spread.Attribute, "${node.unique.") {
			continue
		}
		if property, ok := j.settable(&spread.Attribute); ok {
			d.vary(property)
			for _, target := range spread.SpreadTarget {
				// "*" stands for all the values that no other target names.
				if target.Value != "*" {
					d.vary(property, target.Value)
				}
			}
		}
	}
}

func (d *demand) addResources(spec *api.Job, group *api.TaskGroup) {
	d.system = slices.Contains([]string{api.JobTypeSystem, api.JobTypeSysbatch}, history.Value(spec.Type))
	d.count, d.tasks, d.datacenters = *cmp.Or(group.Count, new(1)), len(group.Tasks), spec.Datacenters
	if name := cmp.Or(history.Value(spec.NodePool), api.NodePoolDefault); name != api.NodePoolAll {
		d.is[pool] = name
	}
	networks := group.Networks
	for _, task := range group.Tasks {
		resources := history.Value(task.Resources)
		d.cpu += cmp.Or(history.Value(resources.CPU), *api.DefaultResources().CPU)
		d.memoryMB += cmp.Or(history.Value(resources.MemoryMB), *api.DefaultResources().MemoryMB) + history.Value(resources.SecretsMB)
		networks = slices.Concat(networks, resources.Networks)
	}
	for _, network := range networks {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			if port.Value > 0 && !port.IgnoreCollision {
				d.exclusive, d.claims = true, append(d.claims, fmt.Sprint("port ", port.Value))
			}
			if port.HostNetwork != "" && port.HostNetwork != "default" {
				d.hostNetworks = append(d.hostNetworks, port.HostNetwork)
			}
		}
	}
}
