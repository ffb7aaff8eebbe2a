package invariant

import (
	"fmt"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// failing has a system job fail on c1 n times, with some steps before each new placement.
func failing(n int, trigger string, between func(*story)) func(*story) {
	return func(s *story) {
		s.register(system)
		for i := range n {
			id := fmt.Sprint("a", i)
			between(s)
			s.about("web").eval("e"+id, "complete", triggeredBy(trigger))
			s.place(id, "c1", func(a *history.Alloc) { a.EvalID = "e" + id })
			s.start(id)
			s.end(id, failed)
		}
	}
}

func TestFailureLoops(t *testing.T) {
	neighbourEnds := func(s *story) {
		id := fmt.Sprint("n", s.serial)
		s.about(id).register(batch)
		s.run(id, "c2")
		s.end(id, failed)
	}
	check(t, settles,
		broken("each failure brings the next", "a0 (web.app[0] on c1) was placed again", failing(5, "queued-allocs", nothing)),
		holds("a few in a row", failing(4, "queued-allocs", nothing)),
		holds("a user evaluates the job each time", failing(9, "job-register", nothing)),
		holds("another job makes room each time", failing(9, "queued-allocs", neighbourEnds)),
		holds("a new version each time", failing(9, "queued-allocs", func(s *story) { s.register() })),
	)
}

func TestOnlyALongLoopIsEndless(t *testing.T) {
	for n, endless := range map[int]bool{endlessLoop - 1: false, endlessLoop: true} {
		s := newStory()
		failing(n, "queued-allocs", nothing)(s)
		must.Eq(t, endless, Loops(s.Log))
	}
}
