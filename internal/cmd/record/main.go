// Command record generates docs/promises.md and docs/track-record.md, and checks that the catalogue catches the bugs in
// testdata/bugs.tsv. The Makefile runs it from the module's root.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/e2eutil"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const (
	promisesPath    = "docs/promises.md"
	trackRecordPath = "docs/track-record.md"
	bugsPath        = "testdata/bugs.tsv"
)

var catalogue = e2eutil.Cases(e2e.Families()...)

func main() {
	if err := record(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

func record(args []string) error {
	bugs, err := readBugs(bugsPath)
	if err != nil {
		return err
	}
	switch {
	case len(args) == 1 && args[0] == "promises":
		return os.WriteFile(promisesPath, []byte(promises()), 0o644)
	case len(args) == 1 && args[0] == "bugs":
		return checkBugs(bugs)
	case len(args) >= 1 && args[0] == "track":
		return track(bugs, args[1:])
	}
	return errors.New("usage: record promises | bugs | track [OUT...]")
}

func runTracked(strict bool, plan func(*runner.Session) []runner.Item, progress *os.File) ([]*verdict.Run, error) {
	config, err := runner.FromEnv()
	if err != nil {
		return nil, err
	}
	if config.Base, err = os.Getwd(); err != nil {
		return nil, err
	}
	config.Releases, config.Strict, config.OwnTasks = strings.Join(release.Tracked, ","), strict, true
	session, err := runner.Open(config, runner.Names(catalogue), progress)
	if err != nil {
		return nil, err
	}
	session.RunAll(plan(session), progress)
	if session.Close(); session.Broken() {
		return nil, errors.New("the run did not end in good order")
	}
	return session.Runs, nil
}
