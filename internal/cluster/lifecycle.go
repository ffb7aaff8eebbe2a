package cluster

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

func (c *Cluster) beginFault(fault history.Fault) *history.Fault {
	fault.ID = int(c.faults.Add(1))
	c.Journal.Add(history.Record{Fault: &fault})
	return &fault
}

func (c *Cluster) endFault(fault *history.Fault) {
	over := *fault
	over.Over = true
	c.Journal.Add(history.Record{Fault: &over})
}

// setOutage replaces the fault that keeps the agent from running, with no moment between the two.
func (a *Agent) setOutage(kind history.FaultKind) {
	a.mu.Lock()
	defer a.mu.Unlock()
	previous := a.outage
	a.outage = nil
	if kind != "" {
		a.outage = a.cluster.beginFault(history.Fault{Kind: kind, Host: a.Name})
	}
	if previous != nil {
		a.cluster.endFault(previous)
	}
}

// Outage says what keeps the agent from running, if anything does.
func (a *Agent) Outage() history.FaultKind {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.outage == nil {
		return ""
	}
	return a.outage.Kind
}

// Running says whether the agent has been started, and is neither stopped nor paused.
func (a *Agent) Running() bool { return a.current() != nil && a.Outage() == "" }

func (a *Agent) exists() bool { return a.Running() || a.Outage() == history.Pause }

// Stop ends the agent gracefully. Its tasks run on.
func (a *Agent) Stop(ctx context.Context) error { return a.end(ctx, history.Stop, syscall.SIGINT) }

// Kill ends the agent at once. Its tasks run on.
func (a *Agent) Kill(ctx context.Context) error { return a.end(ctx, history.Kill, syscall.SIGKILL) }

func (a *Agent) end(ctx context.Context, kind history.FaultKind, signal syscall.Signal) error {
	if !a.exists() {
		return fmt.Errorf("the agent %s is not running", a.Name)
	}
	a.setOutage(kind)
	p := a.current()
	p.dismissed.Store(true)
	if err := p.Signal(signal); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(BootTimeout):
		return fmt.Errorf("the agent %s has not ended %s after the signal %q", a.Name, BootTimeout, signal)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Start starts an agent that was stopped or killed, with the data that it had.
func (a *Agent) Start(ctx context.Context, binary release.Binary) error {
	if a.exists() {
		return fmt.Errorf("the agent %s is already running", a.Name)
	}
	if a.current() == nil {
		return fmt.Errorf("%s has not joined yet", a.Name)
	}
	a.mu.Lock()
	a.binary = binary
	a.mu.Unlock()
	if err := a.launch(ctx); err != nil {
		return err
	}
	a.setOutage("")
	a.cluster.help(ctx, a)
	return nil
}

// Pause freezes the agent, as a long stall would. Its tasks run on.
func (a *Agent) Pause(ctx context.Context) error {
	if !a.Running() {
		return fmt.Errorf("the agent %s is not running", a.Name)
	}
	a.setOutage(history.Pause)
	if err := a.current().Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return Poll(ctx, "the agent "+a.Name+" to fall silent", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if a.Ping(ctx) == nil {
			return fmt.Errorf("it still answers")
		}
		return nil
	})
}

// Resume undoes Pause.
func (a *Agent) Resume(ctx context.Context) error {
	if a.Outage() != history.Pause {
		return fmt.Errorf("the agent %s is not paused", a.Name)
	}
	if err := a.current().Signal(syscall.SIGCONT); err != nil {
		return err
	}
	if err := Poll(ctx, "the agent "+a.Name+" to answer", a.Ping); err != nil {
		return err
	}
	a.setOutage("")
	a.cluster.help(ctx, a)
	return nil
}

// PowerOff kills the agent and all its tasks, until Start.
func (a *Agent) PowerOff(ctx context.Context) error {
	if !a.exists() {
		a.setOutage(history.Reboot)
	} else if err := a.end(ctx, history.Reboot, syscall.SIGKILL); err != nil {
		return err
	}
	return a.Host.KillTasks(ctx)
}

// Reboot is PowerOff and Start.
func (a *Agent) Reboot(ctx context.Context) error {
	if err := a.PowerOff(ctx); err != nil {
		return err
	}
	return a.Start(ctx, a.Binary())
}

// Upgrade restarts the agent on another release, and waits until it has its place in the cluster again.
func (a *Agent) Upgrade(ctx context.Context, binary release.Binary) error {
	if err := a.Stop(ctx); err != nil {
		return err
	}
	if err := a.Start(ctx, binary); err != nil {
		return err
	}
	return a.awaitRejoined(ctx)
}
