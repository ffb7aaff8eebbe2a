//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// run is one start of the harness, with a folder for its results and its output.
type run struct {
	*exec.Cmd
	ctx      context.Context
	dir, out string
}

func (l *lab) newRun(args ...string) (*run, error) {
	dir, err := os.MkdirTemp(l.dir, args[0]+"-")
	if err != nil {
		return nil, err
	}
	r := &run{Cmd: exec.CommandContext(l.ctx, l.harness, args...), ctx: l.ctx, dir: dir, out: filepath.Join(dir, "out")}
	r.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "NOMAD_") && !strings.HasPrefix(pair, "NOMAD_E2E_SOURCE=")
	})
	r.Env = append(r.Env, "NOMAD_E2E_OUT="+r.out, "TMPDIR="+l.dir)
	r.Cancel = func() error { return r.Process.Signal(syscall.SIGINT) }
	return r, nil
}

func (r *run) start() error {
	log, err := os.Create(filepath.Join(r.dir, "output.txt"))
	if err != nil {
		return err
	}
	defer log.Close()
	r.Stdout, r.Stderr = log, log
	return r.Start()
}

// wait returns the results, whatever the exit status. A run that got nowhere has none.
func (r *run) wait() (*verdict.Run, error) {
	_ = r.Wait() // ProcessState says the same
	if r.ctx.Err() != nil {
		return nil, context.Cause(r.ctx)
	}
	if files, _ := filepath.Glob(filepath.Join(r.out, "*", verdict.FileName)); len(files) == 0 {
		return &verdict.Run{Interrupted: true}, nil
	}
	runs, err := verdict.Load(r.out)
	if err != nil {
		return nil, err
	}
	return runs[0], nil
}

// metered is a run that came to its end, and what it took.
type metered struct {
	*verdict.Run
	usage
}

func (r *run) complete() (metered, error) {
	meter := newMeter()
	if err := r.start(); err != nil {
		return metered{}, err
	}
	stop := meter.follow(r.Process.Pid)
	results, err := r.wait()
	used := stop()
	if err == nil && (results.Interrupted || len(results.Results) == 0) {
		err = fmt.Errorf("the run in %s did not end in good order", r.dir)
	}
	return metered{results, used}, err
}

func (l *lab) complete(args ...string) (metered, error) {
	r, err := l.newRun(args...)
	if err != nil {
		return metered{}, err
	}
	return r.complete()
}

// green is complete for a run whose figures count only if its verdicts are right.
func (l *lab) green(args ...string) (metered, error) {
	m, err := l.complete(args...)
	if err == nil && verdict.ExitStatus(m.Results) != 0 {
		err = errors.New("the run in " + m.Dir + " is not green")
	}
	return m, err
}

// history is that of the first result.
func (m metered) history() (*history.Log, error) {
	return history.ReadFile(filepath.Join(m.Path(m.Results[0]), history.FileName))
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
