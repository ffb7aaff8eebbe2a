package recorder

import (
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestAuditNotesWhatNoEventTells(t *testing.T) {
	s := newServer(t)
	s.publish(1, jobEvent(0, false), evalEvent("kept", "complete"), evalEvent("collected", "complete"), eventOf("Node", "n", `"ModifyIndex": 1`))
	s.publish(2, eventOf("Node", "n", `"ModifyIndex": 2`))
	s.reply("/v1/evaluations", `[{"ID": "kept"}]`)
	s.reply("/v1/nodes", `[{"ID": "n", "ModifyIndex": 2}]`)
	s.reply("/v1/jobs", `[{"ID": "web", "JobSummary": {"Namespace": "another"}}]`)
	s.reply("/v1/operator/scheduler/configuration", `{"SchedulerConfig": {"PauseEvalBroker": true}}`)
	r := record(t, s)
	r.reach(2)
	for range 2 {
		must.NoError(t, r.Audit(t.Context(), s.client))
	}

	log := r.log()
	must.NotNil(t, log.Evals.Get("kept").At(history.Forever))
	must.Nil(t, log.Evals.Get("collected").At(history.Forever))
	must.Len(t, 2, log.Evals.Get("collected").States)
	must.Nil(t, log.Jobs.Get(web).At(history.Forever))
	must.Len(t, 1, log.Scheduler.States)
	must.NoError(t, log.Gap)
}

func TestAuditDeletesNothingThatIsNewerThanTheList(t *testing.T) {
	s := newServer(t)
	s.publish(1, eventOf("Allocation", "collected", `"ModifyIndex": 1`))
	s.publish(2, eventOf("Allocation", "new", `"ModifyIndex": 2`), eventOf("Job", "web", `"CreateIndex": 2, "Version": 0, "Stop": false, "Status": "pending"`))
	s.uncommitted = 1
	r := record(t, s)
	r.reach(2)
	must.NoError(t, r.Audit(t.Context(), s.client))

	log := r.log()
	must.Nil(t, log.Allocs.Get("collected").At(history.Forever))
	must.NotNil(t, log.Allocs.Get("new").At(history.Forever))
	must.NotNil(t, log.Jobs.Get(web).At(history.Forever))
}

func TestAuditAsksAfterTheServicesOfACollectedAllocation(t *testing.T) {
	s := newServer(t)
	service := func(id string) string {
		return strings.Replace(eventOf("Service", id, `"ServiceName": "web", "AllocID": "a"`), "{", `{"Type": "ServiceRegistration", `, 1)
	}
	s.publish(1, eventOf("Allocation", "a", `"ModifyIndex": 1`), service("stale"), service("collected"))
	s.reply("/v1/service/web", `[{"ID": "stale"}]`)
	r := record(t, s)
	r.reach(1)
	must.NoError(t, r.Audit(t.Context(), s.client))
	must.NotNil(t, r.log().Services.Get("stale").At(history.Forever))
	must.Nil(t, r.log().Services.Get("collected").At(history.Forever))
}

func TestAuditWaitsForTheStream(t *testing.T) {
	s := newServer(t)
	s.reply("/v1/evaluations", `[{"ID": "x", "ModifyIndex": 5}]`)
	r := record(t, s)
	time.AfterFunc(100*time.Millisecond, func() { s.publish(5, eventOf("Evaluation", "x", `"ModifyIndex": 5`), evalEvent("newer", "pending")) })
	must.NoError(t, r.Audit(t.Context(), s.client))
	must.NotNil(t, r.log().Evals.Get("newer").At(history.Forever), must.Sprint("what came after the list was not deleted"))
}

func TestAuditMarksAChangeThatNeverArrives(t *testing.T) {
	shorten(t, &catchUpTimeout)
	s := newServer(t)
	s.publish(1, eventOf("Allocation", "a", `"ModifyIndex": 1`))
	s.publish(9)
	s.reply("/v1/allocations", `[{"ID": "a", "ModifyIndex": 5}]`)
	r := record(t, s)
	r.reach(9)
	must.ErrorContains(t, r.Audit(t.Context(), s.client), "gap")
	must.ErrorContains(t, r.log().Gap, "allocation a at index 5")
}

func TestAuditDeletesNothingWhenAListFails(t *testing.T) {
	s := newServer(t)
	s.publish(1, evalEvent("x", "pending"))
	s.reply("/v1/evaluations", "No cluster leader")
	r := record(t, s)
	r.reach(1)
	must.ErrorContains(t, r.Audit(t.Context(), s.client), "listing evaluations")
	must.NotNil(t, r.log().Evals.Get("x").At(history.Forever))
}

func TestStateThatWentBackIsAGap(t *testing.T) {
	shorten(t, &catchUpTimeout)
	s := newServer(t)
	s.publish(9, eventOf("Evaluation", "e", `"JobID": "web", "ModifyIndex": 9`))
	s.reply("/v1/evaluations", `[{"ID": "e", "JobID": "web", "ModifyIndex": 5}]`)
	r := record(t, s)
	r.reach(9)
	must.ErrorIs(t, r.Audit(t.Context(), s.client), errWentBack)
	must.ErrorIs(t, r.log().Incomplete(), r.log().Gap)
	must.ErrorContains(t, r.log().Gap, "back at index 5")
}

func TestIndexesBeginAgainAfterAWipe(t *testing.T) {
	s := newServer(t)
	s.publish(9, evalEvent("old", "complete"))
	r := record(t, s)
	r.reach(9)
	s.locked(func() { s.buffer = nil })
	r.Wiped()
	s.publish(3, evalEvent("new", "pending"))
	r.reach(3)
	must.Eq(t, "9:old/complete 3:new/pending", r.evals())
	epochs := r.log().Epochs()
	must.Len(t, 2, epochs)
	must.Nil(t, epochs[1].Evals.Get("old"))
	must.Nil(t, r.log().Evals.Get("old").At(history.Forever))
}
