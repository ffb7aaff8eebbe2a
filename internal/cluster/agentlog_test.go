package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

const (
	schedulerPanic = `    2026-12-29T06:30:41.145Z [ERROR] worker.service_sched: processing eval panicked scheduler - please report this as a bug!: job_id=web error="oops"
  stack_trace=
  | goroutine 173 [running]:
  | runtime/debug.Stack()
  | \truntime/debug/stack.go:26 +0x5e
  | github.com/hashicorp/nomad/scheduler.(*GenericScheduler).Process.func1()
  | \tgithub.com/hashicorp/nomad/scheduler/generic_sched.go:108 +0x58
  | panic({0x555fba6b4aa0?, 0x555fbb13dc70?})
  | \truntime/panic.go:860 +0x13a
  | math/rand.(*Rand).Intn(0xc000112000?, 0x0?)
  | \tmath/rand/rand.go:168 +0x65
  | github.com/hashicorp/nomad/scheduler/feasible.(*HostVolumeChecker).hasVolumes(0x3f1f545025b0, {0x3f1f548e8760?, 0x2, ...})
  | \tgithub.com/hashicorp/nomad/scheduler/feasible/feasible.go:348 +0x1f0
`
	crash = `panic: runtime error: invalid memory address or nil pointer dereference
[signal SIGSEGV: segmentation violation code=0x1 addr=0x130 pc=0x1a2b3c]
    2026-12-29T06:30:41.146Z [DEBUG] client: another goroutine still logs

goroutine 1 [running]:
github.com/hashicorp/nomad/nomad/structs.(*Job).LookupTaskGroup(...)
	github.com/hashicorp/nomad/nomad/structs/structs.go:4571
github.com/hashicorp/nomad/client.(*Client).restoreState(0xc000a3e000)
`
	nextEntry = "    2026-12-29T06:30:42.000Z [INFO]  nomad: on it goes\n"
)

func TestPanicsInALog(t *testing.T) {
	firstLine, _, _ := strings.Cut(schedulerPanic, "\n")
	for name, c := range map[string]struct {
		log       string
		functions []string
		crashed   bool
	}{
		"recovered":           {log: schedulerPanic + nextEntry, functions: []string{"feasible.(*HostVolumeChecker).hasVolumes"}},
		"fatal":               {log: crash, functions: []string{"structs.(*Job).LookupTaskGroup"}, crashed: true},
		"through a collector": {log: "Dec 29 06:30:41 host nomad[12]: " + strings.ReplaceAll(crash, "\n", "\nDec 29 06:30:41 host nomad[12]: "), functions: []string{"structs.(*Job).LookupTaskGroup"}, crashed: true},
		"within an entry":     {log: strings.TrimSuffix(nextEntry, "\n") + ": index=3" + crash, functions: []string{"structs.(*Job).LookupTaskGroup"}, crashed: true},
		"with no stack":       {log: firstLine + "\n" + nextEntry + crash, functions: []string{"", "structs.(*Job).LookupTaskGroup"}, crashed: true},
		"cut off":             {log: "fatal error: concurrent map writes\n", functions: []string{""}, crashed: true},
		"a user's words":      {log: `    2026-12-29T06:30:42.000Z [INFO]  client: task event: msg="panic: of the task's own"` + "\n"},
	} {
		t.Run(name, func(t *testing.T) {
			var log agentLog
			var functions []string
			log.begin(func(_, function string) { functions = append(functions, function) })
			// Output comes in pieces of any size.
			for piece := range slices.Chunk([]byte(c.log), 7) {
				_, err := log.Write(piece)
				must.NoError(t, err)
			}
			log.flush()
			must.Eq(t, c.functions, functions)
			must.Eq(t, c.crashed, log.hasCrash())
		})
	}
}

func TestOnlyRaftsOwnLineTellsOfARestore(t *testing.T) {
	for line, want := range map[string]bool{
		"    2026-12-29T16:04:12.258Z [INFO]  nomad.raft: restored user snapshot: index=25":                                     true,
		`{"@level":"info","@message":"restored user snapshot","@module":"nomad.raft","index":25}`:                               true,
		"    2026-12-29T16:04:12.258Z [INFO]  nomad.raft: restored from snapshot: id=2-25":                                      false,
		`    2026-12-29T16:04:12.258Z [DEBUG] http: request complete: path="/v1/job/[INFO] nomad.raft: restored user snapshot"`: false,
	} {
		var log agentLog
		restored := false
		log.watchRestores(func() { restored = true })
		_, err := log.Write([]byte(line + "\n"))
		must.NoError(t, err)
		must.Eq(t, want, restored, must.Sprint(line))
	}
}
