package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestServicesMatch(t *testing.T) {
	inGroup := func(name, provider string) specEdit {
		return func(_ *api.Job, g *api.TaskGroup) { g.Services = []*api.Service{{Name: name, Provider: provider}} }
	}
	inTask := func(_ *api.Job, g *api.TaskGroup) {
		g.Tasks[0].Services = []*api.Service{{Name: "http", Provider: "nomad"}}
	}
	one := func(job specEdit, steps func(*story)) func(*story) {
		return func(s *story) { s.register(job); s.run("a", "c1"); steps(s) }
	}
	http := inGroup("http", "nomad")
	registered := func(steps func(*story)) func(*story) {
		return one(http, func(s *story) { s.service("http", "a"); steps(s) })
	}
	withdraw := func(s *story) { s.gone(history.KindService, "a/http") }
	const missing, left = "its service http is not registered", "the service http is still registered for a "
	check(t, servicesMatch,
		broken("a group's service", missing, one(http, nothing)),
		broken("a task's service", missing, one(inTask, nothing)),
		broken("under another name", missing, one(http, func(s *story) { s.service("old", "a") })),
		broken("withdrawn", missing, registered(withdraw)),
		broken("left after the end", left, registered(func(s *story) { s.end("a", failed) })),
		broken("left after a purge", left, registered(func(s *story) { s.gone(history.KindAlloc, "a"); s.exit("a") })),

		holds("registered", registered(nothing)),
		holds("withdrawn at the end", registered(func(s *story) { s.end("a", complete); withdraw(s) })),
		holds("withdrawn while stopping", registered(func(s *story) { s.set("a", stopped); withdraw(s) })),
		holds("withdrawn while restarting", registered(func(s *story) { s.set("a", restarting("main", time.Hour)); withdraw(s) })),
		undecided("withdrawn while cut off", "out of touch", registered(func(s *story) { s.cutOff("c1"); withdraw(s) })),
		undecided("left while cut off", "out of touch", registered(func(s *story) { s.lose("a"); s.exit("a") })),
		holds("purged, and still stopping", registered(func(s *story) { s.gone(history.KindAlloc, "a") })),
		holds("an interpolated name", one(inGroup("${NOMAD_JOB_NAME}", "nomad"), func(s *story) { s.service("web", "a") })),
		holds("Consul's", one(inGroup("http", "consul"), nothing)),
	)
}

func TestServicesHaveTheirPortsAndTags(t *testing.T) {
	registered := func(name string, number int, tag string, edits ...allocEdit) func(*story) {
		return func(s *story) {
			s.register(func(_ *api.Job, g *api.TaskGroup) {
				g.Services = []*api.Service{{Name: "http", Provider: "nomad", PortLabel: "http", Tags: []string{"live"}, CanaryTags: []string{"trial"}}}
			})
			s.run("a", "c1", append(edits, port(80))...)
			for _, name := range []string{"http", name} {
				s.add(history.Record{Service: &history.Service{ID: name, ServiceName: name, AllocID: "a", Port: number, Tags: []string{tag}}})
			}
		}
	}
	check(t, servicesMatch,
		holds("as declared", registered("http", 80, "live")),
		holds("a canary", registered("http", 80, "trial", canary)),
		broken("a canary's tags", "with the tags", registered("http", 80, "trial")),
		broken("another port", "with port 81", registered("http", 81, "live")),
		broken("an old name", "no longer has it", registered("old", 80, "live")),
	)
}
