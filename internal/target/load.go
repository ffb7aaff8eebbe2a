package target

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

const (
	// loadWindow is long enough for the work of a cluster that was just admitted to show.
	loadWindow = 500 * time.Millisecond
	// idleBelow is the share of the cores in use below which the machine has room for more.
	idleBelow = 0.8
	// clockTick is the unit of /proc/stat.
	clockTick = 10 * time.Millisecond
)

// staysIdle watches the machine for a loadWindow, and reports whether it had processor time to spare. Other people's
// work counts too, so a machine that they keep busy gets no more clusters.
func staysIdle() bool {
	before, began := busyTime(), time.Now()
	time.Sleep(loadWindow)
	return before > 0 && (busyTime()-before).Seconds() < idleBelow*float64(runtime.GOMAXPROCS(0))*time.Since(began).Seconds()
}

// busyTime returns the processor time that the machine has used or been denied since it booted, or zero if that cannot be read.
func busyTime() time.Duration {
	text, _ := os.ReadFile("/proc/stat")
	var user, nice, system, idle, iowait, irq, softirq, steal time.Duration
	_, _ = fmt.Sscanf(string(text), "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal)
	return (user + nice + system + irq + softirq + steal) * clockTick
}
