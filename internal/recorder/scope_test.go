package recorder

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestSharedClusterShowsOnlyWhatIsOurs(t *testing.T) {
	s := newServer(t)
	s.reply("/v1/node/ours", `{"ID": "ours", "Status": "ready", "ModifyIndex": 7}`)
	s.publish(3, eventOf("Node", "ours", `"Status": "down", "ModifyIndex": 3`))
	s.publish(8,
		jobEvent(0, false), evalEvent("theirs", "pending"), eventOf("Allocation", "a", `"JobID": "web", "NodeID": "ours"`),
		eventOf("Node", "other", `"Status": "down"`), eventOf("Evaluation", "mine", `"JobID": "e2e-x-web", "Status": "pending"`))
	// An old server ignores the filter.
	s.reply("/v1/evaluations", `[{"ID": "theirs", "JobID": "web", "ModifyIndex": 99}, {"ID": "mine", "JobID": "e2e-x-web"}]`)
	s.reply("/v1/nodes", `[{"ID": "other", "ModifyIndex": 99}, {"ID": "ours", "ModifyIndex": 7}]`)
	r := recordScope(t, Scope{Namespace: "default", JobPrefix: "e2e-x-", NodeIDs: []string{"ours"}}, s)
	r.reach(8)
	must.NoError(t, r.Audit(t.Context(), s.client))

	must.Eq(t, "8:mine/pending", r.evals())
	log := r.log()
	must.SliceEmpty(t, log.Jobs.All)
	must.SliceEmpty(t, log.Allocs.All)
	must.Len(t, 1, log.Nodes.All)
	must.True(t, log.Nodes.Get("ours").Always(log.Nodes.Get("ours").Born(), history.Forever, (*history.Node).Ready))
}
