package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The time limits, which add up to less than two hours.
const (
	maxLimit = 90 * time.Minute
	// gracePeriod is how long an interrupted Terraform has to save its state.
	gracePeriod = 5 * time.Minute
	// windDown is how long an interrupted leg has to exit cleanly. A CI system allows a cancelled job five minutes in all,
	// and the machines that the leg would clean up are about to be destroyed.
	windDown     = 30 * time.Second
	destroyLimit = 15 * time.Minute
	gateLimit    = 4 * time.Minute
)

// lifetime is how long machines must live, so that none expires under a run or its destroy.
func lifetime(limit time.Duration) time.Duration {
	return limit + gracePeriod + destroyLimit + gracePeriod + 10*time.Minute
}

type nightly struct {
	options
	// nomad is a version or a path.
	nomad     string
	out       string
	deadline  time.Time
	workspace *workspace

	// legs are the results folders of the runs that were started.
	legs []string
	// errs are the failures outside the scenarios. With any of them, the exit status is not 0.
	errs []error
}

func (n *nightly) withLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithDeadlineCause(ctx, n.deadline, fmt.Errorf("the time limit of %s was reached", n.limit))
}

func (n *nightly) run(ctx context.Context) int {
	ctx, cancel := n.withLimit(ctx)
	defer cancel()

	status := noVerdict
	if n.runOnHosts(ctx) {
		n.runRestLocally(ctx)
		status = n.gate()
	}
	n.addError(writeSummary(n.out, n.legs, n.errs))
	for _, err := range n.errs {
		printError(err)
		status = cmp.Or(status, noVerdict)
	}
	say("the evidence is in %s", n.out)
	return status
}

func (n *nightly) addError(err error) {
	if err != nil {
		n.errs = append(n.errs, err)
	}
}

// runOnHosts reports whether provisioning succeeded.
func (n *nightly) runOnHosts(ctx context.Context) bool {
	defer func() { n.addError(n.workspace.destroy()) }()

	say("provisioning Nomad %s with %s; the state is in %s", n.nomad, n.root, n.state)
	inventory, err := n.workspace.provision(ctx)
	if err != nil {
		n.addError(fmt.Errorf("provisioning failed: %w", cmp.Or(context.Cause(ctx), err)))
		return false
	}
	n.runLeg(ctx, hostsLeg, "--inventory", inventory)
	return true
}

// runRestLocally runs what the hosts could not, such as upgrades. For a release it runs everything, since only local
// clusters can repeat a scenario on the baseline's binary too.
func (n *nightly) runRestLocally(ctx context.Context) {
	if onLinux && n.baseline != "" && n.profile == runner.ReleaseProfile {
		n.runLeg(ctx, localLeg, "--baseline", n.baseline)
		return
	}
	runs, _ := verdict.Load(filepath.Join(n.out, hostsLeg)) // the gate reports what cannot be read
	var names []string
	for _, run := range runs {
		for _, r := range run.Results {
			if r.Verdict == verdict.Unsupported && r.Lacks == verdict.TargetLacks {
				names = append(names, regexp.QuoteMeta(r.Name))
			}
		}
	}
	switch {
	case len(names) == 0:
	case !onLinux:
		say("%d scenarios need local clusters, and so Linux: they stay unsupported", len(names))
	default:
		n.runLeg(ctx, localLeg, "--run", "^("+strings.Join(names, "|")+")$")
	}
}

// runLeg runs the harness once. Failed scenarios are left to the gate, which knows what the user accepts.
func (n *nightly) runLeg(ctx context.Context, leg string, args ...string) {
	if ctx.Err() != nil {
		n.addError(fmt.Errorf("the %s leg did not start: %w", leg, context.Cause(ctx)))
		return
	}
	say("running the %s leg", leg)
	out := filepath.Join(n.out, leg)
	n.legs = append(n.legs, out)
	cmd := exec.CommandContext(ctx, n.harness, append([]string{"run", "--profile", n.profile, "--out", out}, args...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, windDown
	if _, err := exitStatus(cmd.Run()); err != nil || ctx.Err() != nil {
		n.addError(fmt.Errorf("the %s leg was cut short: %w", leg, cmp.Or(context.Cause(ctx), err)))
	}
}

// gate runs even after an interruption, since the failures up to then still count.
func (n *nightly) gate() int {
	if len(n.legs) == 0 {
		return noVerdict
	}
	args := append([]string{"gate", "--profile", n.profile, "--markdown", filepath.Join(n.out, gateMarkdownName)}, n.legs...)
	if onLinux {
		args = append(args, "--nomad", n.nomad)
	}
	if n.baseline != "" {
		args = append(args, "--baseline", n.baseline)
	}
	ctx, cancel := context.WithTimeout(context.Background(), gateLimit)
	defer cancel()
	answer, err := exec.CommandContext(ctx, n.harness, args...).CombinedOutput()
	fmt.Print(string(answer))
	n.addError(os.WriteFile(filepath.Join(n.out, gateTextName), answer, 0o644))
	status, err := exitStatus(err)
	if err != nil {
		n.addError(fmt.Errorf("the gate gave no answer: %w", err))
	}
	return status
}

// exitStatus returns an error only if the harness did not exit with one of its own statuses.
func exitStatus(err error) (int, error) {
	if err == nil {
		return ship, nil
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && (exit.ExitCode() == doNotShip || exit.ExitCode() == noVerdict) {
		return exit.ExitCode(), nil
	}
	return noVerdict, err
}
