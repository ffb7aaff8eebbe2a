// Command covered stands for a Nomad that was built with coverage. It runs the real one as its child.
package main

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// nomad is set by the linker.
var nomad string

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	cmd := exec.Command(nomad, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	go func() {
		for received := range signals {
			if received == syscall.SIGINT {
				stopped()
			} else {
				tornDown()
			}
			_ = cmd.Process.Signal(received)
		}
	}()
	if os.Args[1] == "node" {
		ranAsCLI()
	}
	_ = cmd.Wait()
	os.Exit(cmd.ProcessState.ExitCode())
}
