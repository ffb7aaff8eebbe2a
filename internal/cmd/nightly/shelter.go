package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

const workerVariable = "_NOMAD_E2E_NIGHTLY_WORKER"

var errInterrupted = errors.New("the run was interrupted")

// sheltered runs work in a second process with a session of its own. Terraform gives up
// its state at a second Ctrl-C, so no signal for the terminal's process group may reach it.
// The context ends at a signal to either process, and when the first one dies.
func sheltered(work func(context.Context) (int, error)) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	// Ctrl-C also ends a tee that reads our output.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if os.Getenv(workerVariable) == "" {
		return superviseWorker(signals)
	}

	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() {
		<-signals
		cancel(errInterrupted)
	}()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends when the first process lets go
		cancel(errInterrupted)
	}()
	return work(ctx)
}

func superviseWorker(signals <-chan os.Signal) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	worker := exec.Command(self, os.Args[1:]...)
	worker.Env = append(os.Environ(), workerVariable+"=1")
	worker.Stdout, worker.Stderr = os.Stdout, os.Stderr
	worker.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := worker.StdinPipe()
	if err != nil {
		return 0, err
	}
	if err := worker.Start(); err != nil {
		return 0, err
	}
	go func() {
		for range signals {
			lifeline.Close()
			say("stopping; whatever was provisioned is destroyed first, so please wait")
		}
	}()
	err = worker.Wait()
	if status := worker.ProcessState.ExitCode(); status >= 0 {
		return status, nil
	}
	return 0, fmt.Errorf("the run was killed (%w): if it named a state folder, give that to -destroy", err)
}
