//go:build linux

package integration

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/repro"
)

// What a seed finds in a given time is a matter for measurement. This is about what is left of it.
func TestExplorerKeepsWhatItHasAtCtrlC(t *testing.T) {
	t.Parallel()
	r := newRun(t, command, "explore", "--seed", "2", "--for", "1h")
	must.NoError(t, r.Start())
	eventually(t, func() error {
		if progress := r.output(); !strings.Contains(progress, "being shrunk") || strings.Count(progress, " 0 being shrunk") == strings.Count(progress, "being shrunk") {
			return errors.New("nothing has been found")
		}
		return nil
	})
	must.NoError(t, syscall.Kill(-r.Process.Pid, syscall.SIGINT))
	must.Positive(t, r.status())

	results := r.results()
	must.True(t, results.Interrupted)
	files, _ := filepath.Glob(r.out + "/findings/*.txtar")
	must.SliceNotEmpty(t, files)
	for _, file := range files {
		script, err := repro.Load(file)
		must.NoError(t, err)
		result := results.Of("Explore/" + repro.Name(file))[0]
		must.True(t, result.Broke())
		must.StrContains(t, script.Comment, "with the seed 2")
		must.StrContains(t, result.Rerun, file)
	}
}
