//go:build linux

// Command measure runs the harness as a subprocess, to measure its speed and the stability of its verdicts. The Makefile
// runs it from the module's root, and docs/measurements.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

type part struct {
	name    string
	measure func(*session) error
}

var suites = map[string][]part{"bench": benchParts, "soak": soakParts}

type session struct {
	ctx          context.Context
	harness, dir string
	// plants is a folder of binaries with a regression each, and baseline has results of the build without them.
	plants, baseline string
	// share scales the numbers of repeats.
	share        float64
	runs, missed int
	defects      verdict.Defects
	// catalogue is the latest run of the whole catalogue with the default settings.
	catalogue metered
}

func main() {
	s := &session{}
	flag.StringVar(&s.harness, "harness", "", "the nomad-e2e to measure")
	flag.Float64Var(&s.share, "share", 1, "make only this share of the repeats")
	flag.StringVar(&s.plants, "plants", "", "for the part fail-fast: a folder of Nomad binaries, each with a planted regression")
	flag.StringVar(&s.baseline, "baseline", "", "for the part fail-fast: the release profile's results of that Nomad without the regressions")
	flag.Parse()
	if err := s.measure(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "measure:", err)
		os.Exit(1)
	}
}

func (s *session) measure(args []string) error {
	parts, err := choose(args)
	if err != nil {
		return err
	}
	s.ctx, _ = signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	if s.harness, err = filepath.Abs(s.harness); err != nil {
		return err
	}
	if s.defects, err = verdict.LoadDefects("", nil); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "nomad-e2e-measure-"); err != nil {
		return err
	}
	// soakRootless runs the harness in here as another user.
	if err := os.Chmod(s.dir, 0o755); err != nil {
		return err
	}
	for _, p := range parts {
		if err := p.measure(s); err != nil {
			return fmt.Errorf("%s: %w; the runs are in %s", p.name, err, s.dir)
		}
	}
	if s.missed > 0 {
		return fmt.Errorf("%d targets were missed; the runs are in %s", s.missed, s.dir)
	}
	return os.RemoveAll(s.dir)
}

// choose returns the named parts of the suite args[0], or all of them.
func choose(args []string) ([]part, error) {
	if len(args) == 0 || suites[args[0]] == nil {
		return nil, errors.New("usage: measure -harness PATH [-share S] [-plants DIR -baseline OUT] bench|soak [PART...]")
	}
	suite, wanted := suites[args[0]], args[1:]
	var names []string
	for _, p := range suite {
		names = append(names, p.name)
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("%s has no part %q, only %s", args[0], name, strings.Join(names, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(suite), func(p part) bool { return len(wanted) > 0 && !slices.Contains(wanted, p.name) }), nil
}

func (s *session) repeats(n int) int { return max(1, int(float64(n)*s.share)) }

func (s *session) info(format string, args ...any) { fmt.Printf("       "+format+"\n", args...) }

func (s *session) check(met bool, format string, args ...any) {
	word := "ok"
	if !met {
		word = "MISSED"
		s.missed++
	}
	fmt.Printf("%-6s %s\n", word, fmt.Sprintf(format, args...))
}
