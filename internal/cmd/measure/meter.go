//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Usage is read from /proc, since getrusage does not count the agents that are killed with their PID namespace.

func harnessUsage(outer int) (cpu time.Duration, megabytes int) {
	for _, pid := range harnessProcesses(outer) {
		cpu += processCPU(pid)
		megabytes += numberAfter(fmt.Sprint("/proc/", pid, "/status"), "VmHWM:") / 1024
	}
	return cpu, megabytes
}

// harnessProcesses returns those of the sandbox's outer, reaper and inner processes that are running.
func harnessProcesses(outer int) []int {
	pids := []int{outer}
	for range 2 {
		if next := children(pids[len(pids)-1]); len(next) > 0 {
			pids = append(pids, next[0])
		}
	}
	return pids
}

func children(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprint("/proc/", pid, "/task/*/children"))
	for _, list := range lists {
		pids = append(pids, numbers(read(list))...)
	}
	return pids
}

func descendants(pid int) []int {
	found := []int{pid}
	for _, child := range children(pid) {
		found = append(found, descendants(child)...)
	}
	return found
}

// commandLine is empty for a process that has ended.
func commandLine(pid int) string { return read(fmt.Sprint("/proc/", pid, "/cmdline")) }

// clockTick is the unit of times in /proc.
const clockTick = 10 * time.Millisecond

func machineBusy() time.Duration {
	firstLine, _, _ := strings.Cut(read("/proc/stat"), "\n")
	n := numbers(firstLine)[1:]
	user, nice, system, irq, softIRQ := n[0], n[1], n[2], n[5], n[6]
	return time.Duration(user+nice+system+irq+softIRQ) * clockTick
}

func processCPU(pid int) time.Duration {
	_, afterName, running := strings.Cut(read(fmt.Sprint("/proc/", pid, "/stat")), ") ")
	if !running {
		return 0
	}
	n := numbers(afterName)[11:13]
	return time.Duration(n[0]+n[1]) * clockTick
}

func availableMB() int { return numberAfter("/proc/meminfo", "MemAvailable:") / 1024 }

func numberAfter(path, label string) (n int) {
	_, rest, _ := strings.Cut(read(path), label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// read ignores errors, since a process can end at any time.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// numbers parses each field of a text. One that is not a number counts as 0.
func numbers(text string) (values []int) {
	for word := range strings.FieldsSeq(text) {
		n, _ := strconv.Atoi(word)
		values = append(values, n)
	}
	return values
}
