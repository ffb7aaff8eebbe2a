package invariant

import (
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// needsNoRestart says whether two versions of a group differ only in what
// Nomad changes in place. A field that is not listed here may need a restart.
func (ix *facts) needsNoRestart(from, to version) bool {
	key := [2]*api.TaskGroup{from.group, to.group}
	same, known := ix.inPlace[key]
	if !known {
		same = reflect.DeepEqual(from.job.Meta, to.job.Meta) && reflect.DeepEqual(restartsFor(*from.group), restartsFor(*to.group))
		ix.inPlace[key] = same
	}
	return same
}

// restartsFor blanks the fields that change in place.
func restartsFor(g api.TaskGroup) api.TaskGroup {
	g.Count, g.Scaling, g.Constraints, g.Affinities, g.Spreads = nil, nil, nil, nil, nil
	g.Update, g.Migrate, g.ReschedulePolicy, g.ShutdownDelay, g.Disconnect = nil, nil, nil, nil, nil
	g.MaxClientDisconnect, g.StopAfterClientDisconnect, g.PreventRescheduleOnLost = nil, nil, nil //nolint:staticcheck // old releases have them
	if !slices.ContainsFunc(g.Services, func(s *api.Service) bool { return s.Connect != nil }) {
		g.Services = nil
	}
	g.Tasks = slices.Clone(g.Tasks)
	for i, original := range g.Tasks {
		task := *original
		task.Constraints, task.Affinities, task.Services, task.ScalingPolicies = nil, nil, nil, nil
		task.KillTimeout, task.ShutdownDelay = nil, 0
		g.Tasks[i] = &task
	}
	return g
}
