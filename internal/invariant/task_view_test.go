package invariant

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestTaskSeesJob(t *testing.T) {
	// inPlace starts a task under one version, and moves its allocation to the next.
	inPlace := func(was, is specEdit, sees processEdit) func(*story) {
		return func(s *story) {
			s.register(was)
			s.place("a", "c1")
			s.start("a", sees)
			s.register(is)
			s.set("a", s.current)
		}
	}
	env := func(name, value string) processEdit {
		return func(p *history.Process) { p.Env = map[string]string{name: value} }
	}
	meta := func(value string) specEdit { return func(j *api.Job, _ *api.TaskGroup) { j.SetMeta("k", value) } }
	mounting := func(at string, readOnly bool) specEdit {
		return func(_ *api.Job, g *api.TaskGroup) {
			g.Tasks[0].VolumeMounts = []*api.VolumeMount{{Volume: new("data"), Destination: &at, ReadOnly: &readOnly}}
		}
	}
	isolated := func(mounts ...history.Mount) processEdit {
		return func(p *history.Process) { p.Isolated, p.Mounts = true, mounts }
	}
	plain, writable := counting(1), mounting("/mnt", false)
	unmounted := func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].VolumeMounts = nil }
	mnt, stale := isolated(history.Mount{Path: "/mnt"}), inPlace(revision("1"), revision("2"), env("REVISION", "1"))
	check(t, taskSeesJob,
		broken("an old value", `sees REVISION="1", where job version 1 says "2"`, stale),
		broken("a new variable", `sees REVISION=""`, inPlace(plain, revision("2"), isolated())),
		broken("old meta", `sees NOMAD_META_k="1"`, inPlace(meta("1"), meta("2"), env("NOMAD_META_k", "1"))),
		broken("a new mount", "has nothing mounted at /mnt", inPlace(plain, writable, isolated())),
		broken("a read-only mount", "can write to /mnt", inPlace(writable, mounting("/mnt", true), mnt)),
		broken("a read-only volume", "can write to /mnt", inPlace(writable, volume(api.VolumeRequest{ReadOnly: true}), mnt)),
		broken("a dropped mount", "still has a volume at /mnt", inPlace(writable, unmounted, mnt)),

		holds("unchanged", inPlace(revision("1"), slowerKill, env("REVISION", "1"))),
		holds("a value of the task's own", inPlace(revision("1"), revision("2"), env("REVISION", "from a template"))),
		holds("an interpolated value", inPlace(revision("c1"), revision("${node.unique.name}"), env("REVISION", "c1"))),
		holds("a relative destination", inPlace(mounting("mnt/", false), slowerKill, mnt)),
		holds("an interpolated destination", inPlace(mounting("${NOMAD_TASK_DIR}/x", false), slowerKill, isolated())),
		holds("stopping", func(s *story) { stale(s); s.set("a", stopped) }),
		undecided("cut off", "out of touch", func(s *story) { s.cutOff("c1"); stale(s) }),

		undecided("not isolated", "mounts of the task main of web were not seen", inPlace(writable, slowerKill, env("", ""))),
		undecided("unknown version", "job version of a", func(s *story) { stale(s); s.set("a", versionless) }),
		undecided("no access to hosts", noHosts, func(s *story) { s.Witnessed = false }),
	)
}
