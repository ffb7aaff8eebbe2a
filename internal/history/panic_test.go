package history

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestIsPanic(t *testing.T) {
	const stamp = "    2026-01-02T03:04:05.678Z "
	for _, c := range []struct {
		line          string
		panics, fatal bool
	}{
		{"panic: runtime error: index out of range [1] with length 1", true, true},
		{"fatal error: concurrent map writes", true, true},
		{"Jan 02 03:04:05 host nomad[12]: panic: assignment to entry in nil map", true, true},
		{stamp + "[ERROR] worker.service_sched: processing eval panicked scheduler - please report this as a bug!: job_id=web", true, false},
		{stamp + "[ERROR] http: http: panic serving 10.0.0.1:5000: runtime error: invalid memory address", true, false},
		{stamp + "[DEBUG] client.driver_mgr.raw_exec.executor.nomad: panic: close of closed channel: alloc_id=1", true, false},
		{stamp + `[INFO]  client.alloc_runner.task_runner: Task event: msg="panic: of the task's own"`, false, false},
		{stamp + "[DEBUG] worker: dequeued evaluation: job_id=panicked", false, false},
		{"\truntime/panic.go:860 +0x13a", false, false},
		{"  | panic({0x555fba6b4aa0?, 0x555fbb13dc70?})", false, false},
		{"", false, false},
	} {
		must.Eq(t, c.panics, IsPanic(c.line), must.Sprint(c.line))
		must.Eq(t, c.fatal, IsCrash(c.line), must.Sprint(c.line))
	}
}
