package step

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

const (
	// paceTick gives the work that one command sets going time to show in the run queue.
	paceTick = 15 * time.Millisecond
	// longestPause is about the processor time that a task takes to start. It bounds the wait on a machine that others keep busy.
	longestPause = 300 * time.Millisecond
	// queuePerCore is how many threads may be waiting to run before a command is held back.
	queuePerCore = 3
)

var pace sync.Mutex

// Pace holds a step back while the machine has more to do than it can, for a scenario that gives many commands in a row.
// Hundreds of tasks that start at once delay heartbeats, health reports and the recording by seconds.
func Pace() {
	pace.Lock()
	defer pace.Unlock()
	cores := runtime.GOMAXPROCS(0)
	for deadline := time.Now().Add(longestPause / time.Duration(cores)); runnable() > queuePerCore*cores && time.Now().Before(deadline); {
		time.Sleep(paceTick)
	}
	time.Sleep(paceTick / time.Duration(cores))
}

// runnable counts the machine's threads that are running or waiting to. It is zero if that cannot be read.
func runnable() (n int) {
	text, _ := os.ReadFile("/proc/loadavg")
	var load float64
	_, _ = fmt.Sscanf(string(text), "%f %f %f %d/", &load, &load, &load, &n)
	return n
}
