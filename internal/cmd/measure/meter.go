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

// usage is what a run took. The machine's figures assume that it does nothing else.
type usage struct {
	wall                 time.Duration
	machineCPU, ownCPU   time.Duration
	machineMB, harnessMB int
}

// meter goes by /proc, since the kernel keeps no account of the agents that die with their namespace.
type meter struct {
	began     time.Time
	busy      time.Duration
	available int
}

func newMeter() meter { return meter{time.Now(), machineBusy(), availableMB()} }

// follow samples the machine and the harness's own processes until stop is called.
func (m meter) follow(pid int) (stop func() usage) {
	stopped, result := make(chan struct{}), make(chan usage)
	go func() {
		var u usage
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-ticks:
				var cpu time.Duration
				megabytes := 0
				for _, own := range harnessProcesses(pid) {
					cpu, megabytes = cpu+processCPU(own), megabytes+figure(fmt.Sprint("/proc/", own, "/status"), "VmHWM:")/1024
				}
				u.ownCPU, u.harnessMB, u.machineMB = max(u.ownCPU, cpu), max(u.harnessMB, megabytes), max(u.machineMB, m.available-availableMB())
			case <-stopped:
				u.wall, u.machineCPU = time.Since(m.began), machineBusy()-m.busy
				result <- u
				return
			}
		}
	}()
	return func() usage {
		close(stopped)
		return <-result
	}
}

// harnessProcesses are the outer process, the reaper and the inner one, as far as they are there.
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
		pids = append(pids, numbers(strings.Fields(read(list)))...)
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
	n := numbers(strings.Fields(read("/proc/stat"))[1:8])
	user, nice, system, irq, softIRQ := n[0], n[1], n[2], n[5], n[6]
	return time.Duration(user+nice+system+irq+softIRQ) * clockTick
}

func processCPU(pid int) time.Duration {
	_, afterName, running := strings.Cut(read(fmt.Sprint("/proc/", pid, "/stat")), ") ")
	if !running {
		return 0
	}
	n := numbers(strings.Fields(afterName)[11:13])
	return time.Duration(n[0]+n[1]) * clockTick
}

func availableMB() int { return figure("/proc/meminfo", "MemAvailable:") / 1024 }

// figure returns the number after a label, or zero.
func figure(path, label string) (n int) {
	_, rest, _ := strings.Cut(read(path), label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// read returns nothing for a process that has just ended.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func numbers(words []string) []int {
	values := make([]int, len(words))
	for i, word := range words {
		values[i], _ = strconv.Atoi(word) // the kernel wrote it
	}
	return values
}
