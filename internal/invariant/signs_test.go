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

	for message, want := range map[string]Violation{
		"the group app of web wants 1": {Job: "web", Signs: []string{"service", "lost"}},
		"c1 is not ready":              {Signs: []string{"service", "lost", "failed"}},
	} {
		v := Violation{Message: message, At: at}
		newIndex(s.Log).describe(&v)
		must.Eq(t, want, Violation{Job: v.Job, Signs: v.Signs})
	}
}

func TestFailedHealthyNeedsARunningDeployment(t *testing.T) {
	for status, want := range map[string]bool{"running": true, "successful": false} {
		s := newStory()
		s.register()
		s.deployment("d", status, history.Rollout{})
		s.run("a", "c1", in("d"), healthy)
		s.end("a", failed)
		v := Violation{Allocs: []string{"a"}, At: s.now}
		newIndex(s.Log).describe(&v)
		must.Eq(t, want, slices.Contains(v.Signs, "failed-healthy"))
	}
}
