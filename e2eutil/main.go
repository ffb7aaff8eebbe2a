package e2eutil

import (
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

var session *runner.Session

// These say that some test has called Run, and that a plain test has had a cluster.
var calledRun, lentCluster atomic.Bool

// Main runs a package's tests, and exits. Call it first thing in TestMain: for
// local clusters the test binary starts again, in a sandbox that has no route out.
// A run of scenarios in which none was judged fails. With families, a known-defects file may name only their scenarios.
func Main(m *testing.M, families ...Family) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	var err error
	if session, err = open(families); err != nil {
		fmt.Fprintln(os.Stderr, "nomad-e2e:", err)
		os.Exit(2)
	}
	status := m.Run()
	if session.Close(); status == 0 && session.Broken() {
		status = 2
	}
	// To go test, a run in which every scenario was unsupported or filtered out is a pass.
	judged := verdict.ExitStatus(session.Runs[0].Results) != 2 || lentCluster.Load()
	if status == 0 && !judged && (len(families) > 0 || calledRun.Load()) {
		fmt.Println("FAIL: no scenario was judged")
		status = 2
	}
	os.Exit(status)
}

func open(families []Family) (*runner.Session, error) {
	config, err := runner.FromEnv()
	if err != nil {
		return nil, err
	}
	if config.Base, config.Package, err = moduleRoot(); err != nil {
		return nil, err
	}
	// The go command caches a pass only if it finds this log of the test's inputs, and a cluster is not among them.
	if err := flag.Set("test.testlogfile", ""); err != nil {
		return nil, err
	}
	// The runner admits clusters by what the machine can carry, which is far more than one for each core.
	chosen := false
	flag.Visit(func(f *flag.Flag) { chosen = chosen || f.Name == "test.parallel" })
	if !chosen {
		if err := flag.Set("test.parallel", "10000"); err != nil {
			return nil, err
		}
	}
	config.AnyTarget, config.Timeout = true, flag.Lookup("test.timeout").Value.(flag.Getter).Get().(time.Duration)
	config.OwnTasks = testsOwnModule()
	cases := Cases(families...)
	if testing.Short() {
		config.Profile = runner.CoreProfile
	}
	selected, err := runner.InProfile(cases, config.Profile)
	if err != nil {
		return nil, fmt.Errorf("NOMAD_E2E_PROFILE: %w", err)
	}
	s, err := runner.Open(config, runner.Names(cases), os.Stdout)
	if err != nil {
		return nil, err
	}
	s.Announce(selected)
	return s, nil
}

// testsOwnModule reports whether the test binary is the harness's own, and not that of a module that imports it.
func testsOwnModule() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && info.Main.Path == path.Dir(reflect.TypeFor[Family]().PkgPath())
}

// moduleRoot returns the folder of go.mod, and the way from there to the package under test.
func moduleRoot() (root, pkg string, err error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", "", err
	}
	for root = dir; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			pkg, err = filepath.Rel(root, dir)
			return root, "./" + pkg, err
		}
	}
	return dir, ".", nil // a test binary that was copied elsewhere
}

func currentSession(t *testing.T) *runner.Session {
	t.Helper()
	if session == nil {
		t.Fatal("this package needs: func TestMain(m *testing.M) { e2eutil.Main(m) }")
	}
	return session
}

// Run runs a family's scenarios as parallel subtests.
// Name the test after the family, such as TestDrain, for the rerun command to be right.
func Run(t *testing.T, family Family) {
	t.Helper()
	s := currentSession(t)
	calledRun.Store(true)
	t.Parallel()
	cases, _ := runner.InProfile(Cases(family), s.Profile) // Main has checked the profile
	for _, c := range cases {
		t.Run(strings.TrimPrefix(c.Name, family.Name+"/"), func(t *testing.T) {
			t.Parallel()
			tell(t, s, s.Run(s.Runs[0], c, nil))
		})
	}
}

// tell gives a test the outcome that a result calls for.
func tell(t *testing.T, s *runner.Session, result verdict.Result) {
	switch result.Verdict {
	case verdict.Fail, verdict.Error:
		fmt.Fprint(t.Output(), report.Explain(s.Runs[0], result))
		t.Fail()
	case verdict.Unsupported:
		t.Skip("unsupported: " + result.Reason)
	case verdict.Known, verdict.Fixed:
		fmt.Fprintln(t.Output(), report.Line(result))
	case verdict.Pass:
	}
}
