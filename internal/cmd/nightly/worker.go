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

// inWorker runs work in a child process with its own session, which the terminal's signals do not reach: a second Ctrl-C
// would make Terraform exit without saving its state. The context is cancelled when either process gets a signal, or the
// parent dies.
func inWorker(work func(context.Context) (int, error)) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	// Ctrl-C also ends a tee that reads our output, and the SIGPIPE must not kill us.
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
		_, _ = io.Copy(io.Discard, os.Stdin) // it returns when the parent closes the pipe or dies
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
	stdin, err := worker.StdinPipe()
	if err != nil {
		return 0, err
	}
	if err := worker.Start(); err != nil {
		return 0, err
	}
	go func() {
		for range signals {
			stdin.Close()
			say("stopping; whatever was provisioned is destroyed first, so please wait")
		}
	}()
	err = worker.Wait()
	if status := worker.ProcessState.ExitCode(); status >= 0 {
		return status, nil
	}
	return 0, fmt.Errorf("the run was killed (%w): if it named a state folder, give that to -destroy", err)
}
