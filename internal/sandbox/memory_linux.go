package sandbox

import "golang.org/x/sys/unix"

// Memory is how many bytes the machine has for all its cells.
func Memory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)                          // it fails only for a bad pointer
	return uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // its type differs between architectures
}
