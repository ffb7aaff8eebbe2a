package compare

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// story is one run in which a job gets one allocation.
type story struct {
	job, alloc, node string
	status, event    string
	pace             time.Duration
	header           history.Header
	step             string
}

var plain = story{
	job: "web", alloc: "0a1b2c3d-0000-1111-2222-333344445555", node: "c1", status: "running", event: "Task restarting in 1.04s", pace: time.Second,
	header: history.Header{Nomad: "1.11.3", Inspected: true}, step: "run web",
}

func (s story) with(change func(*story)) story {
	change(&s)
	return s
}

func (s story) outcome() *Outcome {
	log, key := history.NewLog(s.header), history.JobKey{Namespace: api.DefaultNamespace, ID: s.job}
	spec := &api.Job{Type: new("service"), TaskGroups: []*api.TaskGroup{{Name: new("app")}}}
	for i, r := range []history.Record{
		{Mark: &history.Mark{Kind: history.Step, Text: s.step}},
		{Job: &history.Job{JobKey: key, Status: s.status, Spec: spec}},
		{Alloc: &history.Alloc{
			ID: s.alloc, Namespace: key.Namespace, JobID: s.job, Name: s.job + ".app[0]", TaskGroup: "app", NodeID: s.node, NodeName: s.node, DesiredStatus: "run", ClientStatus: "running",
			Metrics:    history.Scores{ScoreMetaData: []history.NodeScore{{NodeID: s.node, Scores: map[string]float64{"binpack": s.pace.Seconds()}}, {NodeID: "rival"}}},
			TaskStates: map[string]history.TaskState{"main": {State: "running", Events: []history.TaskEvent{{Type: "Restarting", Time: int64(s.pace), DisplayMessage: s.event}}}},
		}},
		{Summary: &history.Summary{JobKey: key, Status: "running"}},
		{Mark: &history.Mark{Kind: history.Settled}},
	} {
		r.At = time.Duration(i+1) * s.pace
		log.Add(r)
	}
	return Of(log)
}

func runs(stories ...story) (outcomes []*Outcome) {
	for _, s := range stories {
		outcomes = append(outcomes, s.outcome())
	}
	return outcomes
}

func times(n int, s story) []story { return slices.Repeat([]story{s}, n) }

func status(text string) story { return plain.with(func(s *story) { s.status = text }) }

func TestIDsTimesAndArbitraryChoicesMakeNoDifference(t *testing.T) {
	other := plain.with(func(s *story) {
		s.job, s.step, s.alloc, s.node, s.pace, s.event = "e2e-abc123-web", "run e2e-abc123-web", "ffffffff-0000-1111-2222-333344445555", "c2", time.Minute, "Task restarting in 1.2093s"
	})
	s := Differ("A/a", runs(plain), runs(other))
	must.SliceEmpty(t, s.Differences)
	must.Greater(t, 8, s.Facts)
}

func TestOnlyWhatEveryRunAgreesOnDiffers(t *testing.T) {
	dead, pending := status("dead"), status("pending")
	for name, c := range map[string]struct {
		older, newer []story
		want         string
	}{
		"one run each":         {times(1, plain), times(1, dead), `[unconfirmed job status: less of ["running"], more of ["dead"], in A/a]`},
		"one run too few":      {times(Runs-1, plain), times(Runs, dead), `[unconfirmed job status: less of ["running"], more of ["dead"], in A/a]`},
		"enough runs":          {times(Runs, plain), times(Runs, dead), `[confirmed job status: less of ["running"], more of ["dead"], in A/a]`},
		"the old has it too":   {append(times(Runs, plain), dead), times(Runs, dead), "[]"},
		"the new is as before": {times(Runs, plain), append(times(Runs, dead), plain), "[]"},
		"never as before":      {times(Runs, plain), append(times(Runs, dead), pending), `[confirmed job status: less of ["running"], in A/a]`},
	} {
		var got []string
		for _, change := range Group(Differ("A/a", runs(c.older...), runs(c.newer...)).Differences) {
			got = append(got, map[bool]string{true: "confirmed ", false: "unconfirmed "}[change.Confirmed]+change.String())
		}
		test.Eq(t, c.want, fmt.Sprint(got), test.Sprint(name))
	}
}

func TestWhatOnlyOneRunCanKnowIsNotCompared(t *testing.T) {
	unread := plain.with(func(s *story) { s.header.Inspected = false })
	must.SliceEmpty(t, Differ("A/a", runs(unread), runs(plain)).Differences)

	otherStep := status("dead").with(func(s *story) { s.step = "stop web" })
	must.Zero(t, Differ("A/a", runs(plain), runs(otherStep)).Facts)

	otherJob := Differ("A/a", runs(plain), runs(status("dead").with(func(s *story) { s.job = "api" })))
	must.SliceEmpty(t, otherJob.Differences)
	must.True(t, otherJob.NewJobs)
}

func TestUpgradesFromDifferentReleasesAreNotCompared(t *testing.T) {
	older, newer := runs(plain), runs(status("dead"))
	older[0].older, newer[0].older = "1.7.7", "1.9.7"
	s := Differ("Upgrade/a", older, newer)
	must.SliceEmpty(t, s.Differences)
	must.StrContains(t, s.Incomparable, "different releases")
}

func TestOnePlaceConfirmsAChangeAndEveryPlaceMustShowChance(t *testing.T) {
	in := func(scenario, value string, runs int) Difference {
		return Difference{Shift: Shift{"task events", value, true}, Scenario: scenario, Runs: runs}
	}
	toRepeat := func(chance map[Shift]bool, differences ...Difference) []string {
		return ToRepeat(Group(differences), chance, map[string]float64{"slow": 100}, func(name string) bool { return name != "spent" })
	}
	must.Eq(t, []string{"b"}, toRepeat(nil, in("a", "x", 1), in("b", "x", 1), in("b", "y", 1), in("c", "y", 1)))
	must.Eq(t, []string{"c"}, toRepeat(nil, in("a", "x", 1), in("c", "x", 4)))
	must.SliceEmpty(t, toRepeat(nil, in("a", "x", 1), in("c", "x", Runs)))
	must.Eq(t, []string{"a", "b"}, toRepeat(map[Shift]bool{{Aspect: "task events", Value: "x"}: true}, in("a", "x", 1), in("b", "x", 1), in("spent", "x", 1)))
	must.Eq(t, []string{"c"}, toRepeat(map[Shift]bool{{Aspect: "task events", Value: "x"}: true}, in("a", "x", 1), in("b", "x", 1), in("c", "x", 2)))
	must.Eq(t, []string{"y", "z"}, toRepeat(nil, in("slow", "x", 1), in("slow", "y", 1), in("y", "x", 1), in("z", "y", 1)))
}

func TestGeneralise(t *testing.T) {
	for text, want := range map[string]string{
		"Preempted by alloc ID 0a1b2c3d-0000-1111-2222-333344445555": "Preempted by alloc ID ID",
		"Task restarting in 1m0.51s":                                 "Task restarting in DURATION",
		"Exit Code: 137, Signal: 9":                                  "Exit Code: 137, Signal: 9",
		"Waiting 5s before force killing":                            "Waiting 5s before force killing",
		"dial 10.0.3.12:24831 for [redacted 16d886ba]":               "dial IP:N for TEXT",
	} {
		test.Eq(t, want, generalise(text))
	}
	must.Eq(t, "JOB.app[0] is cobwebbed", replaceWord("web.app[0] is cobwebbed", "web", "JOB"))
}
