package history

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
)

func TestAllocSaysWhyATaskCouldNotStart(t *testing.T) {
	events := []TaskEvent{
		{Type: api.TaskReceived, DisplayMessage: "Task received by client"},
		{Type: api.TaskDriverFailure, DisplayMessage: "Failed to start container:\nno such program"},
		{Type: api.TaskNotRestarting, DisplayMessage: "Policy allows no restarts"},
	}
	alloc := Alloc{TaskStates: map[string]TaskState{"web": {Events: events}}}
	must.StrHasSuffix(t, "; web could not start: Failed to start container: no such program", alloc.String())

	alloc.TaskStates["web"] = TaskState{Events: events, StartedAt: time.Unix(1, 0)}
	must.StrNotContains(t, alloc.String(), "could not start")
}
