package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

type process struct {
	host.Daemon
	// answered is when it first answered a request.
	answered     atomic.Pointer[time.Time]
	exited       chan struct{}
	exitExpected atomic.Bool
	// settingsRecorded is set once the history has the configuration that it runs with.
	settingsRecorded atomic.Bool
}

// Launch starts the agent's process on a binary, and returns once it answers.
func (a *Agent) Launch(ctx context.Context, binary release.Binary) error {
	if a.Host == nil {
		return nil
	}
	coverageEnv, err := a.coverageEnv(binary)
	if err != nil {
		return err
	}
	env := slices.Concat(a.Cluster.env, coverageEnv)
	if a.Server && a.Cluster.License != "" {
		env = append(env, "NOMAD_LICENSE="+a.Cluster.License)
	}
	if a.runtimes != nil {
		if err := a.runtimes.Start(ctx); err != nil {
			return fmt.Errorf("on %s, %w", a.Name, err)
		}
	}
	a.log.begin(a.panicked)
	daemon, err := a.Host.StartAgent(ctx, binary.Path, &a.log, env...)
	if err != nil {
		return fmt.Errorf("starting the agent %s: %w", a.Name, err)
	}
	if a.Cluster.counts(binary) {
		a.Cluster.unflushed.Add(1)
	}
	p := &process{Daemon: daemon, exited: make(chan struct{})}
	a.mu.Lock()
	a.process, a.binary = p, binary
	a.mu.Unlock()
	a.record(history.AgentStarted, string(binary.Version))
	go func() {
		defer close(p.exited)
		status, err := p.Wait(a.ctx)
		if err != nil {
			a.Cluster.abort(err)
			return
		}
		if _, remote := a.Host.(*host.SSH); remote && !p.exitExpected.Load() {
			a.awaitCrashReport()
		}
		if a.Cluster.counts(binary) && wroteCounters(status) {
			a.Cluster.unflushed.Add(-1)
		}
		a.log.flush()
		a.record(history.AgentExited, status)
		if !p.exitExpected.Load() {
			a.Cluster.abort(fmt.Errorf("the agent %s ended by itself (%s): %s", a.Name, status, a.log.exitReason()))
		}
	}()
	if err := Poll(ctx, "the agent "+a.Name+" to answer", a.Ping); err != nil {
		return fmt.Errorf("%w; its log: %s", err, a.log.exitReason())
	}
	p.answered.Store(new(time.Now()))
	if coverageEnv != nil {
		a.removeMetadata()
	}
	// Record what the agent really runs, or a rebuild or a changed wrapper would give one binary another's verdict.
	program, err := p.Verify(ctx, binary)
	if program.SHA256 != "" {
		a.record(history.AgentIdentified, program.SHA256)
	}
	return err
}

// awaitCrashReport gives the log of an agent that has ended by itself time to arrive.
// Over SSH it comes through journalctl or tail, which can be a second behind the exit.
func (a *Agent) awaitCrashReport() {
	_ = PollFor(a.ctx, logLag, "the agent's log", func(context.Context) error { // it may have ended with no panic
		if !a.log.hasCrash() {
			return errors.New("it has no panic")
		}
		return nil
	})
}

// panicked records a panic, unless a shared server has logged it about somebody else's job.
func (a *Agent) panicked(line, function string) {
	event := &history.AgentEvent{Host: a.Name, Kind: history.AgentPanicked, Detail: line, Function: function}
	if job := event.Panic().JobID; job == "" || strings.HasPrefix(job, a.Cluster.scope.JobPrefix) {
		a.Cluster.Journal.Add(history.Record{Agent: event})
	}
}

func (a *Agent) record(kind history.AgentEventKind, detail string) {
	a.Cluster.Journal.Add(history.Record{Agent: &history.AgentEvent{Host: a.Name, Kind: kind, Detail: detail}})
}

func (a *Agent) current() *process {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.process
}

func (a *Agent) close() (err error) {
	p := a.current()
	if p != nil {
		p.exitExpected.Store(true)
		defer func() { <-p.exited }()
	}
	a.cancel()
	if a.runtimes != nil {
		a.runtimes.Close()
	}
	if a.release != nil {
		err = a.release()
	}
	return err
}

// Joined reports whether the agent has ever been started.
func (a *Agent) Joined() bool { return a.current() != nil }

// Running reports whether the agent has been started, and is neither down nor frozen.
func (a *Agent) Running() bool { return a.Joined() && !a.Under(history.Effects.StopsAgent) }

// Signal sends a signal to the agent's process.
func (a *Agent) Signal(signal syscall.Signal) error {
	if signal == syscall.SIGHUP {
		a.current().settingsRecorded.Store(false)
	}
	return a.current().Signal(signal)
}

// AwaitSignalHandler gives a young agent time to begin handling signals; until it does, SIGHUP kills it. An agent answers
// requests, says that it has started and writes out the log that it has held back, all before that. Neither its log nor
// its API tells of the moment, so this waits a fixed time from its first answer.
func (a *Agent) AwaitSignalHandler(ctx context.Context) error {
	const handlesSignalsWithin = 2 * time.Second
	answered := a.current().answered.Load()
	if answered == nil {
		return fmt.Errorf("the agent %s has never answered", a.Name)
	}
	select {
	case <-time.After(time.Until(answered.Add(handlesSignalsWithin))):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// End sends a signal that ends the agent, and waits for its exit.
func (a *Agent) End(ctx context.Context, signal syscall.Signal) error {
	p := a.current()
	p.exitExpected.Store(true)
	if err := p.Signal(signal); err != nil {
		return err
	}
	select {
	case <-p.exited:
		has, err := a.hasData(ctx)
		a.hadData.Store(has)
		return err
	case <-time.After(BootTimeout):
		return fmt.Errorf("the agent %s has not ended %s after the signal %q", a.Name, BootTimeout, signal)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// CheckBinaries returns an error if a running agent's program has been replaced
// since it started. Its executors and log monitors have then come from the new file.
func (c *Cluster) CheckBinaries(ctx context.Context) error {
	return Each(c.Agents(), func(a *Agent) error {
		if p := a.current(); p != nil {
			// An agent that has ended cannot be asked, and was checked at its start.
			if _, err := p.Verify(ctx, a.Binary()); errors.Is(err, release.ErrChanged) {
				return err
			}
		}
		return nil
	})
}
