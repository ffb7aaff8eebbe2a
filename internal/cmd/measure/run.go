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

func (s *session) newRun(args ...string) *run {
	s.runs++
	dir := filepath.Join(s.dir, fmt.Sprint(args[0], "-", s.runs))
	r := &run{Cmd: exec.CommandContext(s.ctx, s.harness, args...), ctx: s.ctx, dir: dir, out: filepath.Join(dir, "out")}
	r.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "NOMAD_") && !strings.HasPrefix(pair, "NOMAD_E2E_SOURCE=")
	})
	r.Env = append(r.Env, "NOMAD_E2E_OUT="+r.out, "TMPDIR="+s.dir)
	r.Cancel = func() error { return r.Process.Signal(syscall.SIGINT) }
	return r
}

func (r *run) start() error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(r.dir, "output.txt"))
	if err != nil {
		return err
	}
	defer log.Close()
	r.Stdout, r.Stderr = log, log
	return r.Start()
}

// wait returns the results, whatever the exit status. A run that wrote none counts as interrupted.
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

// metered is a finished run and the resources that it used. The machine's figures assume that it is otherwise idle.
type metered struct {
	*verdict.Run
	wall, machineCPU, ownCPU time.Duration
	machineMB, harnessMB     int
}

func (r *run) execute() (m metered, err error) {
	began, busy, available := time.Now(), machineBusy(), availableMB()
	if err := r.start(); err != nil {
		return m, err
	}
	done := make(chan error)
	go func() {
		results, err := r.wait()
		m.Run = results
		done <- err
	}()
	for ticks := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-ticks:
			cpu, megabytes := harnessUsage(r.Process.Pid)
			m.ownCPU, m.harnessMB = max(m.ownCPU, cpu), max(m.harnessMB, megabytes)
			m.machineMB = max(m.machineMB, available-availableMB())
		case err := <-done:
			m.wall, m.machineCPU = time.Since(began), machineBusy()-busy
			if err == nil && (m.Interrupted || len(m.Results) == 0) {
				err = fmt.Errorf("the run in %s did not end in good order", r.dir)
			}
			return m, err
		}
	}
}

// runGreen fails unless the verdicts are green, since the figures of any other run mean nothing.
func (s *session) runGreen(args ...string) (metered, error) {
	m, err := s.newRun(args...).execute()
	if err == nil && verdict.ExitStatus(m.Results) != 0 {
		err = errors.New("the run in " + m.Dir + " is not green")
	}
	return m, err
}

func (m metered) firstHistory() (*history.Log, error) {
	return history.ReadFile(filepath.Join(m.Path(m.Results[0]), history.FileName))
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
