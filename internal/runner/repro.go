package runner

import (
	"runtime"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// ForgetDefects has no defect count as known. Call it before anything runs.
func (s *Session) ForgetDefects() { s.judge.Defects = nil }

// Resolve returns the binary for a version or a path.
func (t *Trial) Resolve(name string) (release.Binary, error) { return t.session.Resolve(name) }

// Unsupported ends a scenario that turns out, on its way, to need what the target lacks.
func (t *Trial) Unsupported(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.found.Lacks, t.found.Reason = verdict.TargetLacks, reason
	runtime.Goexit()
}

// At sets the words that begin the reason if the trial is aborted from now on.
func (t *Trial) At(place string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.place = place
}
