package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Clients on one machine would share the cgroup "nomad", shrink each other's
// cpusets and leave it behind. So each cell sees a subtree of its own, mounted
// over every hierarchy.

const cgroupRoot = "/sys/fs/cgroup"

// planCgroups chooses a place for a cgroup of that name in each hierarchy.
func planCgroups(name string) ([]cgroup, error) {
	if filesystem(cgroupRoot) == unix.CGROUP2_SUPER_MAGIC {
		// Our own cgroup has processes, so it may not hand controllers down.
		return []cgroup{{cgroupRoot, filepath.Join(cgroupRoot, name)}}, nil
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var groups []cgroup
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		controller, _, _ := strings.Cut(strings.TrimPrefix(fields[1], "name="), ",")
		if controller == "" {
			controller = "unified"
		}
		mountPoint, err := filepath.EvalSymlinks(filepath.Join(cgroupRoot, controller))
		if err != nil {
			continue
		}
		// Under our own cgroup, tasks stay within the limits that we were given.
		// A container sees that cgroup as the root.
		parent := filepath.Join(mountPoint, fields[2])
		if _, err := os.Stat(parent); err != nil {
			parent = mountPoint
		}
		groups = append(groups, cgroup{mountPoint, filepath.Join(parent, name)})
	}
	return groups, nil
}

func filesystem(path string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return 0
	}
	return int64(stat.Type) //nolint:unconvert // its type differs between architectures
}

// create makes the cgroup, able to do all that its parent can.
func (g cgroup) create() error {
	if err := os.Mkdir(g.Path, 0o755); err != nil {
		return err
	}
	parent := filepath.Dir(g.Path)
	if g.Mount == cgroupRoot {
		available, err := os.ReadFile(filepath.Join(parent, "cgroup.controllers"))
		if err != nil {
			return err
		}
		for _, controller := range strings.Fields(string(available)) {
			if slices.Contains([]string{"cpu", "cpuset", "io", "memory", "pids"}, controller) {
				err = errors.Join(err, os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte("+"+controller), 0))
			}
		}
		return err
	}
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		// Only the cpuset hierarchy has these, and it starts them empty.
		if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil && filesystem(parent) == unix.CGROUP_SUPER_MAGIC {
			if err := os.WriteFile(filepath.Join(g.Path, file), value, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// thaw lets frozen tasks die: on cgroup v1 even SIGKILL waits for that.
func thaw(groups []cgroup) {
	for _, dir := range subtrees(groups) {
		if state, err := os.OpenFile(filepath.Join(dir, "freezer.state"), os.O_WRONLY, 0); err == nil {
			_, _ = state.WriteString("THAWED")
			_ = state.Close()
		}
	}
}

func removeCgroups(groups []cgroup) error {
	thaw(groups)
	var errs error
	for _, dir := range slices.Backward(subtrees(groups)) {
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.ENOENT) {
			errs = errors.Join(errs, &os.PathError{Op: "remove", Path: dir, Err: err})
		}
	}
	return errs
}

// subtrees lists the cgroups and all below them, parents first.
func subtrees(groups []cgroup) []string {
	var dirs []string
	for _, group := range groups {
		_ = filepath.WalkDir(group.Path, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	return dirs
}
