package invariant

import (
	"testing"

	"github.com/shoenig/test/must"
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
