package coverage

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestOnlyABuildWithCoverageIsCovered(t *testing.T) {
	plain := filepath.Join(t.TempDir(), "nomad")
	must.NoError(t, build(plain))
	for path, want := range map[string]bool{program: true, plain: false} {
		binary, err := release.Inspect(t.Context(), path)
		must.NoError(t, err)
		must.Eq(t, want, binary.Covered)
		must.Eq(t, "9.9.9", binary.Version)
	}
}

func TestTheProfileIsGos(t *testing.T) {
	counting := filepath.Join(t.TempDir(), "nomad")
	must.NoError(t, build(counting, "-covermode=count"))
	for binary, want := range map[string]string{program: `(?s)^mode: set\n.*place.go:\d+\.\d+,12\.11 1 1\n`, counting: `(?s)^mode: count\n.*place.go:\d+\.\d+,12\.11 1 3\n`} {
		run := collect(t, binary, played{"A/one", 1, "batch batch"}, played{"A/two", 1, "batch"}, played{"A/no_counters", 1, ""})
		text, err := os.ReadFile(filepath.Join(run.Dir, ProfileName))
		must.NoError(t, err)
		must.RegexMatch(t, regexp.MustCompile(want), string(text))
		must.RegexMatch(t, regexp.MustCompile(`main.go:\S+,16\.\d+ 1 0\n`), string(text), must.Sprint("asking for the version was counted"))
		must.DirNotExists(t, filepath.Join(run.Dir, ".cover"))
	}
}

func TestAHostNeedsNoMetadataAndOtherProgramsAreIgnored(t *testing.T) {
	other, dir, out := filepath.Join(t.TempDir(), "other"), t.TempDir(), t.TempDir()
	must.NoError(t, build(other, "-covermode=count"))
	c, err := NewCollector(t.Context(), program, out)
	must.NoError(t, err)
	runIn(t, dir, program, "api")
	RemoveMetadata(dir)
	must.SliceEmpty(t, filesIn(dir, metadataPrefix))

	runIn(t, dir, other, "batch")
	must.NoError(t, c.Add([]string{dir}, 2, out))
	must.NoError(t, c.Save())
	loaded, err := Load(&verdict.Run{Dir: out, Results: []verdict.Result{{Name: "A/one"}}})
	must.NoError(t, err)
	table, err := loaded.Figures(Selection{})
	must.NoError(t, err)
	must.RegexMatch(t, regexp.MustCompile(`(?s)100.0% +1 +1  api\n.* 0.0% +0 +\d+  scheduler\n`), table)
	must.StrContains(t, loaded.Heading(), "In 1 scenario an agent was killed")
}

func TestACollectorSaysWhatItLacks(t *testing.T) {
	wrapper, out := filepath.Join(t.TempDir(), "wrapper"), t.TempDir()
	must.NoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\nunset GOCOVERDIR\nexec "+program+` "$@"`), 0o755))
	_, err := NewCollector(t.Context(), wrapper, out)
	must.ErrorContains(t, err, "a wrapper must pass GOCOVERDIR on")

	t.Setenv("PATH", "")
	_, err = NewCollector(t.Context(), program, out)
	must.ErrorContains(t, err, "put Go on PATH")
	must.SliceEmpty(t, filesIn(out, ""))
}

func TestDamagedResultsAreRefused(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{ProfileName, "", "empty or damaged"},
		{ProfileName, "<html>", "empty or damaged"},
		{ProfileName, "mode: set\nother.go:1.1,2.2 1 1\n", "not of the build that A/one ran on"},
		{functionsName, "junk", "is damaged"},
		{"A/one/" + ReachName, "", "is damaged"},
	} {
		run := collect(t, program, played{"A/one", 1, "batch"})
		must.NoError(t, os.WriteFile(filepath.Join(run.Dir, c.file), []byte(c.content), 0o644))
		_, err := Load(run)
		must.ErrorContains(t, err, c.want)
	}
}
