package cluster

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/coverage"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// The folders for Go's coverage counters. They are beside the data folder, so that a wipe or a full disk spares them.
const (
	countedFolder = "cover"
	// ignoredFolder is for another build with coverage, as in an upgrade. It would print a warning if it had none.
	ignoredFolder = "cover-ignored"
)

const (
	// exitTimeout is how long an agent has to exit in good order, before Close kills it.
	exitTimeout = 20 * time.Second
	// leaveTimeout is how long it may spend of that on leaving the cluster, which includes any drain_on_shutdown.
	// It is longer than the 5 s for which a client retries a request.
	leaveTimeout       = 7 * time.Second
	leaveCheckInterval = 500 * time.Millisecond
)

// CountCoverage has a local cluster's agents, and the CLI, write their counters while they run a binary.
// Call it before Boot. It returns the folders that they will write to.
func (c *Cluster) CountCoverage(binary release.Binary) ([]string, error) {
	c.counted = binary
	dirs := []string{filepath.Join(c.Dir, countedFolder)}
	for _, a := range c.Agents() {
		dirs = append(dirs, filepath.Join(c.Dir, a.Name, countedFolder))
	}
	for _, dir := range dirs {
		if err := makeSharedFolder(dir); err != nil {
			return nil, err
		}
	}
	return dirs, nil
}

// makeSharedFolder makes a folder that any user may write in, since a task that runs nomad inherits the agent's variable.
func makeSharedFolder(dir string) error {
	return errors.Join(os.MkdirAll(dir, 0o777), os.Chmod(dir, 0o777))
}

// CoverageEnv returns what the CLI of the binary under test needs in its environment. That is nothing for an ordinary build.
func (c *Cluster) CoverageEnv() []string {
	if !c.counted.Covered {
		return nil
	}
	return []string{coverage.Variable + "=" + filepath.Join(c.Dir, countedFolder)}
}

// coverageEnv is CoverageEnv for a binary that runs on the agent's host.
func (a *Agent) coverageEnv(binary release.Binary) ([]string, error) {
	switch {
	case !binary.Covered || a.Cluster.Dir == "":
		return nil, nil
	case a.Cluster.counts(binary):
		return []string{coverage.Variable + "=" + host.Dir + "/" + countedFolder}, nil
	}
	return []string{coverage.Variable + "=" + host.Dir + "/" + ignoredFolder}, makeSharedFolder(filepath.Join(a.Cluster.Dir, a.Name, ignoredFolder))
}

// removeMetadata frees what an agent with coverage has written when it started.
func (a *Agent) removeMetadata() {
	for _, folder := range []string{countedFolder, ignoredFolder} {
		coverage.RemoveMetadata(filepath.Join(a.Cluster.Dir, a.Name, folder))
	}
}

func (c *Cluster) counts(binary release.Binary) bool { return binary.Covered && binary.Same(c.counted) }

// FlushCoverage has the agents exit in good order, since Go writes a program's counters only then. Call it after
// StopRecording. It returns how many agent processes, over the cluster's life, have not written theirs.
func (c *Cluster) FlushCoverage(ctx context.Context) (lost int) {
	// All at once, so that none has time to react to the loss of another, with code that the scenario did not reach.
	_ = Each(c.Agents(), func(a *Agent) error {
		if p := a.current(); p != nil && c.counts(a.Binary()) {
			a.exitInGoodOrder(ctx, p)
		}
		return nil
	})
	return int(c.unflushed.Load())
}

// exitInGoodOrder ignores the errors of signals, which fail only for a process that has ended.
func (a *Agent) exitInGoodOrder(ctx context.Context, p *process) {
	p.exitExpected.Store(true)
	select {
	case <-p.exited:
		return
	default:
	}
	// Signal Nomad itself. A wrapper script would die of the signal, and not pass it on.
	program, _ := p.Verify(ctx, a.Binary()) // a binary that has changed is reported by CheckBinaries
	if program.PID == 0 {
		return
	}
	logged, signalled := len(a.Log()), time.Now()
	_ = syscall.Kill(program.PID, syscall.SIGTERM)
	_ = syscall.Kill(program.PID, syscall.SIGCONT) // it may be paused

	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	check := time.NewTicker(leaveCheckInterval)
	defer check.Stop()
	for {
		select {
		case <-p.exited:
			return
		case <-ctx.Done():
			return
		case <-check.C:
		}
		switch {
		case !isLeaving(a.Log()[logged:]):
		case time.Since(signalled) < leaveTimeout:
			// A cut-off client's request for a drain hangs. Make it fail, since Nomad panics if it shuts down during it.
			Redial(ctx, a.Host)
		default:
			// A second signal cuts the leaving short. At any other time it would kill the agent, with its counters.
			_ = syscall.Kill(program.PID, syscall.SIGTERM)
			check.Stop()
		}
	}
}

// isLeaving reports, from what an agent has printed since a signal, whether it is still leaving the cluster.
func isLeaving(log []byte) bool {
	return bytes.Contains(log, []byte("Gracefully shutting down agent")) && !bytes.Contains(log, []byte("requesting shutdown"))
}

// wroteCounters reports whether a process ended in a way that has Go write its counters.
// status is in the words of os.ProcessState. A Go program that panics exits with 2, which Nomad's agent otherwise never does.
func wroteCounters(status string) bool { return status == "exit status 0" || status == "exit status 1" }
