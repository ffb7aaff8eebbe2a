package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Short abbreviates an ID as Nomad's CLI does.
func Short(id string) string { return id[:min(8, len(id))] }

// Seconds prints a time or a duration for people.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }

// Label names an allocation in a sentence.
func (a *Alloc) Label() string { return fmt.Sprintf("%s (%s on %s)", Short(a.ID), a.Name, a.NodeName) }

// String is an allocation's row in a failure's explanation.
func (a *Alloc) String() string {
	text := a.Label() + " " + a.Status()
	if a.Version != nil {
		text += fmt.Sprintf(" v%d", a.Version.Version)
	}
	if a.DeploymentStatus.Canary {
		text += ", canary"
	}
	if cores := a.AllocatedResources.Cores(); len(cores) > 0 {
		text += fmt.Sprint(", cores ", cores)
	}
	if a.DesiredTransition.Migrate {
		text += ", marked to migrate"
	}
	if a.PreviousAllocation != "" {
		text += ", replaces " + Short(a.PreviousAllocation)
	}
	if a.DesiredDescription != "" {
		text += ": " + a.DesiredDescription
	}
	// The cause is often the machine's, and otherwise only in the agent's log.
	for _, name := range slices.Sorted(maps.Keys(a.TaskStates)) {
		if task := a.TaskStates[name]; task.StartedAt.IsZero() && task.StartFailure() != nil {
			text += fmt.Sprintf("; %s could not start: %.300s", name, wording.OneLine(task.StartFailure().DisplayMessage))
		}
	}
	return text
}

// String is an evaluation's row in a failure's explanation.
func (e *Eval) String() string {
	text := fmt.Sprintf("%s %s %s: %s", Short(e.ID), e.JobID, e.TriggeredBy, e.Status)
	if e.StatusDescription != "" {
		text += " (" + e.StatusDescription + ")"
	}
	if delay := e.Delay(); delay > 0 {
		text += ", delayed by " + Seconds(delay)
	}
	if e.BlockedEval != "" {
		text += ", blocked as " + Short(e.BlockedEval)
	}
	for _, group := range slices.Sorted(maps.Keys(e.FailedTGAllocs)) {
		text += fmt.Sprintf("; could not place %s: %s", group, e.FailedTGAllocs[group])
	}
	return text
}

func (m *Metrics) String() string {
	parts := []string{fmt.Sprintf("%d nodes evaluated", m.NodesEvaluated)}
	for _, constraint := range slices.Sorted(maps.Keys(m.ConstraintFiltered)) {
		parts = append(parts, fmt.Sprintf("%d filtered by %q", m.ConstraintFiltered[constraint], constraint))
	}
	for _, dimension := range slices.Sorted(maps.Keys(m.DimensionExhausted)) {
		parts = append(parts, fmt.Sprintf("%d exhausted by %q", m.DimensionExhausted[dimension], dimension))
	}
	return strings.Join(parts, ", ")
}

// String is a deployment's row in a failure's explanation.
func (d *Deployment) String() string {
	text := fmt.Sprintf("%s %s v%d: %s", Short(d.ID), d.JobID, d.JobVersion, d.Status)
	for _, name := range slices.Sorted(maps.Keys(d.TaskGroups)) {
		if r := d.TaskGroups[name]; r != nil {
			text += fmt.Sprintf("; %s wants %d, placed %d, %d healthy", name, r.DesiredTotal, r.PlacedAllocs, r.HealthyAllocs)
		}
	}
	return text
}

// String is a node's row in a failure's explanation.
func (n *Node) String() string {
	text := fmt.Sprintf("%s (%s in %s) %s, %s", n.Name, Short(n.ID), n.Datacenter, n.Status, n.SchedulingEligibility)
	if n.DrainStrategy != nil {
		text += ", draining"
	}
	return text
}
