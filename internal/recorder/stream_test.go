package recorder

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestStreamsMerge(t *testing.T) {
	a, b, silent := newServer(t), newServer(t), newServer(t)
	r := record(t, a, b, silent)
	for _, s := range []*server{a, b} {
		s.publish(1, evalEvent("x", "pending"))
		s.publish(2, evalEvent("x", "blocked"), evalEvent("y", "pending"))
	}
	r.reach(2)
	// One Raft entry can make several batches, and the first server is cut off between them.
	b.publish(2, evalEvent("y", "blocked"), evalEvent("z", "pending"))
	b.publish(5, evalEvent("x", "complete"))
	r.reach(5)

	must.Eq(t, "1:x/pending 2:x/blocked 2:y/pending 2:y/blocked 2:z/pending 5:x/complete", r.evals())
	log := r.log()
	must.Eq(t, log.Evals.Get("y").Born(), log.Evals.Get("z").Born())
	must.NoError(t, log.Gap)
}

func TestBrokenStreamResumes(t *testing.T) {
	s := newServer(t)
	r := record(t, s)
	s.publish(3, evalEvent("x", "pending"))
	s.publish(3, evalEvent("x", "blocked"))
	eventually(t, func() bool { return history.Ask(r.journal, func(l *history.Log) int { return l.Records }) == 2 })
	s.http.CloseClientConnections()
	s.publish(4, evalEvent("x", "complete"))
	r.reach(4)

	must.Eq(t, "3:x/pending 3:x/blocked 4:x/complete", r.evals())
	must.Eq(t, []uint64{0, 3}, s.dialled())
	must.NoError(t, r.log().Gap)
}

// strand has the record end at index 1, and one server start at 9.
func strand(t *testing.T) (r *recording, whole *server) {
	whole, forgetful := newServer(t), newServer(t)
	r = record(t, whole, forgetful)
	eventually(t, func() bool { return len(forgetful.dialled()) == 1 })
	whole.publish(1, evalEvent("x", "pending"))
	r.reach(1)
	forgetful.publish(9, evalEvent("y", "pending"))
	eventually(t, func() bool { return len(forgetful.dialled()) > 1 })
	return r, whole
}

func TestAnotherServerSuppliesWhatOneForgot(t *testing.T) {
	r, whole := strand(t)
	whole.publish(5, evalEvent("x", "complete"))
	whole.publish(9, evalEvent("y", "pending"))
	r.reach(9)
	must.Eq(t, "1:x/pending 5:x/complete 9:y/pending", r.evals())
	must.NoError(t, r.log().Gap)
}

func TestGapIsMarked(t *testing.T) {
	shorten(t, &gapTimeout)
	r, _ := strand(t)
	r.reach(9)
	must.ErrorContains(t, r.log().Gap, "between index 1 and 9")
}

func TestServerStartsFromItsSnapshot(t *testing.T) {
	shorten(t, &gapTimeout)
	for name, c := range map[string]struct {
		snapshot, applied int
		gap               bool
	}{
		"that a step saved":         {2, 9, false},
		"that it took later":        {7, 9, true},
		"and has filled its buffer": {2, 200, true},
	} {
		t.Run(name, func(t *testing.T) {
			const stats = `{"stats": {"raft": {"last_snapshot_index": "%d", "applied_index": "%d"}}}`
			s := newServer(t)
			s.publish(1, evalEvent("x", "pending"))
			r := record(t, s)
			r.reach(1)
			s.reply("/v1/agent/self", fmt.Sprintf(stats, 2, 2))
			r.journal.Add(history.Record{Command: &history.Command{Kind: history.SaveSnapshot}})
			must.NoError(t, r.Audit(t.Context(), s.client))

			// It has made a change before the recorder has subscribed again.
			s.reply("/v1/agent/self", fmt.Sprintf(stats, c.snapshot, c.applied))
			s.locked(func() { s.buffer = nil })
			s.publish(9, evalEvent("y", "pending"))
			s.http.CloseClientConnections()
			r.reach(9)
			must.Eq(t, c.gap, r.log().Gap != nil)
		})
	}
}

func TestUnreadableEventIsAGap(t *testing.T) {
	s := newServer(t)
	s.publish(1, eventOf("Evaluation", "x", `"Status": 7`))
	r := record(t, s)
	r.reach(1)
	must.ErrorContains(t, r.log().Gap, "cannot be read")
}

func TestPurges(t *testing.T) {
	deregister := eventOf("Evaluation", "x", `"JobID": "web", "TriggeredBy": "job-deregister"`)
	for name, c := range map[string]struct {
		batches [][]string
		gone    bool
	}{
		"announced":           {[][]string{{strings.Replace(jobEvent(0, false), `"Payload": {`, `"Payload": {"Deleted": true, `, 1), deregister}}, true},
		"silent":              {[][]string{{deregister}}, true},
		"a stop":              {[][]string{{deregister, jobEvent(1, true)}}, false},
		"a stop in two parts": {[][]string{{jobEvent(1, true)}, {deregister}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.publish(1, jobEvent(0, false))
			for _, events := range c.batches {
				s.publish(2, events...)
			}
			s.publish(3)
			r := record(t, s)
			r.reach(3)
			job := r.log().Jobs.Get(web)
			must.Len(t, 2, job.States)
			must.Eq(t, c.gone, job.At(history.Forever) == nil)
		})
	}
}

func TestAllocsGetTheirJobVersion(t *testing.T) {
	s := newServer(t)
	alloc := func(id, eval string) string {
		return eventOf("Allocation", id, `"JobID": "web", "ModifyIndex": 4, "EvalID": "`+eval+`"`)
	}
	s.publish(1, jobEvent(0, false))
	s.publish(2, alloc("old", "e0"))
	s.publish(3, jobEvent(1, false))
	s.publish(4, alloc("old", "e0"), alloc("new", "e1"), alloc("changed-since", "e1"))
	// A read that does not wait for the event's index can come before its commit.
	s.reply("/v1/allocation/new", `{"EvalID": "e0", "Job": {"CreateIndex": 1, "Version": 0}}`)
	s.reply("/v1/allocation/new after 3", `{"EvalID": "e1", "Job": {"CreateIndex": 1, "Version": 1}}`)
	s.reply("/v1/allocation/changed-since", `{"EvalID": "e2", "Job": {"CreateIndex": 1, "Version": 2}}`)
	r := record(t, s)
	r.reach(4)
	for id, want := range map[string]*history.JobVersion{"old": {CreateIndex: 1}, "new": {CreateIndex: 1, Version: 1}, "changed-since": nil} {
		must.Eq(t, want, r.log().Allocs.Get(id).Last().Version, must.Sprint(id))
	}
}

func TestNodesKeepNeitherRepeatsNorSecrets(t *testing.T) {
	s := newServer(t)
	s.publish(1, eventOf("Node", "n", `"Status": "ready", "ModifyIndex": 1, "SecretID": "s3cret"`))
	s.publish(2, eventOf("Node", "n", `"Status": "ready", "ModifyIndex": 2`))
	s.publish(3, eventOf("Node", "n", `"Status": "down", "ModifyIndex": 3`))
	r := record(t, s)
	r.reach(3)
	must.Len(t, 2, r.log().Nodes.Get("n").States)
	must.StrNotContains(t, r.file.String(), "s3cret")
}
