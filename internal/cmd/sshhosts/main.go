// Command sshhosts runs a command beside namespace hosts that run sshd, so that
// terraform/hosts can be applied for real with no other machine.
//
//	sshhosts [-hosts 6] COMMAND...
//
// The command runs in the sandbox, which has no route out, with the TF_VAR_
// variables that describe the hosts. sshhosts exits with its status, or with 1
// if it succeeded and left something on a host, or with 2 if it could not be run.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func main() {
	count := flag.Int("hosts", 6, "how many hosts to make")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: sshhosts [-hosts N] COMMAND...")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() == 0 || *count < 1 {
		flag.Usage()
		os.Exit(2)
	}
	status, err := run(context.Background(), *count, flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "sshhosts:", err)
		status = cmp.Or(status, 2)
	}
	os.Exit(status)
}

func run(ctx context.Context, count int, command []string) (status int, err error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("sshd and sudo need real users: run this as root")
	}
	if missing := sandbox.MissingPackages([][2]string{{"sshd", "openssh-server"}, {"ssh-keygen", "openssh-client"}, {"sudo", "sudo"}}); missing != nil {
		return 0, fmt.Errorf("this machine lacks packages: on Debian or Ubuntu, run apt-get install %s", strings.Join(missing, " "))
	}
	box, err := sandbox.Enter(sandbox.Options{Outside: Downloader{}})
	if err != nil {
		return 0, err
	}
	if err := box.Outside.Call("Outside.Fetch", struct{}{}, nil); err != nil {
		return 0, err
	}
	hosts, err := newFleet(ctx, box, count)
	if err != nil {
		return 0, err
	}
	if status, err = execute(command, hosts.terraformVariables()); err != nil {
		return 0, err
	}
	if err := hosts.checkClean(ctx); err != nil {
		return cmp.Or(status, 1), err
	}
	return status, nil
}

// Downloader runs outside the sandbox, where there is a network, and is called from inside.
type Downloader struct{}

// Fetch puts the releases under test, and those that their upgrades start from, in the download cache.
func (Downloader) Fetch(struct{}, *struct{}) error {
	config, err := runner.FromEnv()
	if err != nil {
		return err
	}
	for _, name := range wording.SplitList(config.Releases) {
		binary, err := release.Get(context.Background(), config.Source, name)
		if err != nil {
			return err
		}
		previous, _ := binary.Version.Previous()
		if older := cmp.Or(config.UpgradeFrom, string(previous)); older != "" {
			if _, err := release.Get(context.Background(), config.Source, older); err != nil {
				return fmt.Errorf("the release to upgrade from: %w", err)
			}
		}
	}
	return nil
}

// execute forwards signals and always waits, so that an interrupted command still has hosts to clean up.
func execute(command, env []string) (int, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// Each of the sandbox's processes gets a Ctrl-C and forwards it, but a second one makes Terraform quit at once. So
	// give the command its own session, and forward each signal only once.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		passed := map[os.Signal]bool{}
		for sig := range signals {
			if !passed[sig] {
				passed[sig] = true
				// Signal its process group, as a terminal would. It may have just exited.
				_ = syscall.Kill(-cmd.Process.Pid, sig.(syscall.Signal))
			}
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
