package invariant

import (
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestSignsAreWhatHadHappenedToTheJob(t *testing.T) {
	s := newStory()
	s.about("other").register()
	s.run("x", "c2")
	s.end("x", failed)
	s.about("web").register()
	s.run("a", "c1")
	s.lose("a")
	at := s.now
	s.register(jobStopped)

	// The second is about a node, which any job may have upset, whatever its message names.
	described := Describe(s.Log, []Violation{{At: at, Subject: history.Subject{Allocs: []string{"a"}}}, {At: at, Message: "web", Subject: ofAgent("c1")}})
	must.Eq(t, "web", described[0].Job)
	must.Eq(t, []string{"service", "lost"}, described[0].Signs)
	must.Eq(t, "", described[1].Job)
	must.Eq(t, []string{"service", "lost", "failed"}, described[1].Signs)
}

func TestFailedHealthyNeedsARunningDeployment(t *testing.T) {
	for status, want := range map[string]bool{"running": true, "successful": false} {
		s := newStory()
		s.register()
		s.deployment("d", status, history.Rollout{})
		s.run("a", "c1", in("d"), healthy)
		s.end("a", failed)
		v := Violation{Subject: history.Subject{Allocs: []string{"a"}}, At: s.now}
		newQueries(s.Log).describe(&v)
		must.Eq(t, want, slices.Contains(v.Signs, "failed-healthy"))
	}
}
