package coverage

import (
	"regexp"
	"testing"

	"github.com/shoenig/test/must"
)

func TestFigures(t *testing.T) {
	c := usual(t)
	table, err := c.Figures(Selection{})
	must.NoError(t, err)
	must.Eq(t, `         Reached Statements
  66.7%        4          6  .
 100.0%        1          1  api
   0.0%        0          1  client/logmon
  54.5%        6         11  scheduler
  57.9%       11         19  total
`, table)

	table, err = c.Figures(Selection{Paths: []string{"./scheduler/", "client/...", "github.com/hashicorp/nomad/api/api.go"}, Without: regexp.MustCompile("mock")})
	must.NoError(t, err)
	must.Eq(t, `         Reached Statements
  60.0%        6         10  scheduler/place.go
  60.0%        6         10  total of scheduler

   0.0%        0          1  client/logmon
   0.0%        0          1  total of client/...

 100.0%        1          1  api/api.go
`, table)

	for _, missing := range []string{"helper", "sched/...", "client"} {
		_, err = c.Figures(Selection{Paths: []string{missing}})
		must.ErrorContains(t, err, "counts no statement")
	}
}

func TestUnreached(t *testing.T) {
	list, err := usual(t).Unreached(Selection{Paths: []string{"scheduler/place.go", "api", "client/..."}})
	must.NoError(t, err)
	must.Eq(t, `Never reached:
scheduler/place.go
  Place: 7-9, 15-16, 18
  queue.Preempt: never called (24)
client/logmon/logmon.go (may have run in a subprocess, which writes no counters)
  Run: never called (3)
`, list)
}
