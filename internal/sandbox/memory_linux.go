package sandbox

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Memory is how many bytes the machine, or the container that we run in, has for all its cells.
func Memory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)                                                     // it fails only for a bad pointer
	return withinContainer(cgroupRoot, uint64(info.Totalram)*uint64(info.Unit)) //nolint:unconvert // its type differs between architectures
}

// withinContainer lowers a machine's memory to the limit of the root cgroup. A container sees its own cgroup there.
func withinContainer(root string, memory uint64) uint64 {
	for _, file := range []string{"memory.max", "memory/memory.limit_in_bytes"} { // cgroup v2, and v1
		text, _ := os.ReadFile(filepath.Join(root, file)) // with no limit the file is missing, or says "max"
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			memory = min(memory, limit)
		}
	}
	return memory
}
