//go:build linux

// Command measure times the harness, and tries its steadiness, from outside.
// The Makefile runs it from the module's root, and docs/measurements.md has its method.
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
)

// part is a measurement that can be made by itself.
type part struct {
	name    string
	measure func(*lab) error
}

var suites = map[string][]part{"bench": benchParts, "soak": soakParts}

// lab is where runs are made, and their figures told.
type lab struct {
	ctx          context.Context
	harness, dir string
	// share scales the numbers of repeats.
	share  float64
	missed int
	// catalogue is the latest run of it with the default settings.
	catalogue metered
}

func main() {
	l := &lab{}
	flag.StringVar(&l.harness, "harness", "", "the nomad-e2e to measure")
	flag.Float64Var(&l.share, "share", 1, "make only this share of the repeats")
	flag.Parse()
	if err := l.measure(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "measure:", err)
		os.Exit(1)
	}
}

func (l *lab) measure(args []string) error {
	parts, err := choose(args)
	if err != nil {
		return err
	}
	l.ctx, _ = signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	if l.harness, err = filepath.Abs(l.harness); err != nil {
		return err
	}
	if l.dir, err = os.MkdirTemp("", "nomad-e2e-measure-"); err != nil {
		return err
	}
	// One part runs as another user.
	if err := os.Chmod(l.dir, 0o755); err != nil {
		return err
	}
	for _, p := range parts {
		if err := p.measure(l); err != nil {
			return fmt.Errorf("%s: %w; the runs are in %s", p.name, err, l.dir)
		}
	}
	if l.missed > 0 {
		return fmt.Errorf("%d targets were missed; the runs are in %s", l.missed, l.dir)
	}
	return os.RemoveAll(l.dir)
}

// choose takes a suite's name, and those of some of its parts or none.
func choose(args []string) ([]part, error) {
	if len(args) == 0 || suites[args[0]] == nil {
		return nil, errors.New("usage: measure -harness PATH [-share S] bench|soak [PART...]")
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

func (l *lab) repeats(n int) int { return max(1, int(float64(n)*l.share)) }

// tell prints a figure that has no target.
func (l *lab) tell(format string, args ...any) { fmt.Printf("       "+format+"\n", args...) }

// hold prints a figure with whether it meets its target.
func (l *lab) hold(met bool, format string, args ...any) {
	word := "ok"
	if !met {
		word = "MISSED"
		l.missed++
	}
	fmt.Printf("%-6s %s\n", word, fmt.Sprintf(format, args...))
}
