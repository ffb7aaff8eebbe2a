package invariant

import (
	"cmp"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestTaskHasItsShare(t *testing.T) {
	shows := func(edit func(*history.Inspection), edits ...specEdit) func(*story) {
		return func(s *story) {
			s.node("c1", func(n *history.Node) {
				n.Drivers = with(n.Drivers, "exec", history.Driver{Detected: true, Healthy: true})
			})
			s.register(append(edits, mainTask(func(task *api.Task) { task.Driver = "exec" }))...)
			s.run("a", "c1")
			s.inspect("a", func(found *history.Inspection) {
				found.UID, found.User, found.MemoryLimitMB, found.CPUShares, found.Secrets = 65534, "nobody", 100, 100, &history.SecretsFolder{InMemory: true, SizeMB: 1}
			}, edit)
		}
	}
	type found = *history.Inspection
	check(t, taskHasItsShare,
		holds("all of it", shows(func(found) {})),
		broken("root", "runs as root", shows(func(f found) { f.UID, f.User = 0, "root" })),
		broken("another user", "says www", shows(func(found) {}, mainTask(func(task *api.Task) { task.User = "www" }))),
		broken("another limit", "limit of 200 MB", shows(func(f found) { f.MemoryLimitMB = 200 })),
		broken("no limit", "limit of -1 MB", shows(func(f found) { f.MemoryLimitMB = -1 })),
		broken("other shares", "50 CPU shares", shows(func(f found) { f.CPUShares = 50 })),
		undecided("no root", "runs as root keeps", withOne(func(s *story) { s.inspect("a", func(f found) { f.Secrets = &history.SecretsFolder{} }) })),
		broken("secrets on disk", "no tmpfs", shows(func(f found) { f.Secrets.InMemory = false })),
		broken("an identity unasked", "gives it none", shows(func(f found) { f.TokenFile = true })),
		broken("no identity", "lacks the workload identity", shows(func(found) {}, mainTask(func(task *api.Task) { task.Identity = &api.WorkloadIdentity{Env: true} }))),
		broken("logs that are not rotated", "than the 2", shows(func(f found) { f.LogFiles = 4 }, mainTask(func(task *api.Task) { task.LogConfig = &api.LogConfig{MaxFiles: new(2)} }))),
		broken("no logs", "does not serve its output", shows(func(f found) { f.LogsReadable = new(false) })),
	)
}

func TestTemplatesFollowed(t *testing.T) {
	follows := func(mode string, steps ...func(*story)) func(*story) {
		return withOne(func(s *story) {
			for _, step := range steps {
				step(s)
			}
			s.after(time.Minute).settle()
		}, mainTask(func(task *api.Task) {
			task.Templates = []*api.Template{{DestPath: new("local/file"), Perms: new("644"), ChangeMode: &mode}}
		}))
	}
	shows := func(file history.File) func(*story) {
		// Files with different contents were written at different times.
		file.Perms, file.Modified = cmp.Or(file.Perms, 0o644), int64(len(file.Digest))
		return func(s *story) {
			s.inspect("a", func(found *history.Inspection) { found.Templates = []history.File{file} })
		}
	}
	file := func(has, gives string) func(*story) { return shows(history.File{Digest: has, Rendered: gives}) }
	old, changed, signal := file("old", "old"), file("newer", "newer"), func(s *story) { s.event("main", plainEvent(api.TaskSignaling)) }
	variables := func(sets, has string) func(*story) {
		return shows(history.File{Digest: sets, Rendered: sets, Sets: sets, Has: has})
	}
	restarting := func(s *story) {
		s.event("main", plainEvent(api.TaskRestartSignal))
		s.exit("a")
		s.event("main", plainEvent(api.TaskRestarting))
		s.spawn("a")
		s.event("main", taskStarted)
	}
	check(t, templatesFollowed,
		holds("new variables", follows("restart", restarting, variables("old", "old"))),
		holds("variables of the task's own", follows("restart", restarting, variables("old", "its own"))),
		holds("old variables with no restart", follows("noop", variables("old", "old"), variables("newer", "old"))),
		broken("old variables after a restart", "before it changed", follows("restart", variables("old", "old"), restarting, variables("newer", "old"))),
		holds("rendered", follows("noop", old, changed)),
		broken("missing", "has no file", follows("noop", shows(history.File{Missing: true}))),
		broken("another mode", "with mode 600", follows("noop", shows(history.File{Digest: "old", Rendered: "old", Perms: 0o600}))),
		broken("stale", "rendered again", follows("noop", old, file("old", "newer"))),
		holds("signalled", follows("signal", old, changed, signal)),
		broken("not signalled", "its change_mode, signal", follows("signal", old, changed)),
		broken("not restarted", "its change_mode, restart", follows("restart", old, changed)),
		broken("signalled for nothing", "no template with the change_mode signal", follows("signal", old, (*story).settle, signal)),
		undecided("too hard", "only Nomad can render", follows("noop", file("old", ""))),
	)
}
