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

// Clients on one machine would share the cgroup "nomad", shrink each other's cpusets, and leave it behind. So each cell
// has its own subtree mounted over every hierarchy.

const cgroupRoot = "/sys/fs/cgroup"

// planCgroups chooses a path for the named cgroup in each hierarchy.
func planCgroups(name string) ([]cgroup, error) {
	if filesystemType(cgroupRoot) == unix.CGROUP2_SUPER_MAGIC {
		// On cgroup v2, one that has processes, as ours does, cannot enable controllers for its children.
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
		// Nest under our own cgroup, so that its limits apply to tasks. In a container, it is the mount point.
		parent := filepath.Join(mountPoint, fields[2])
		if _, err := os.Stat(parent); err != nil {
			parent = mountPoint
		}
		groups = append(groups, cgroup{mountPoint, filepath.Join(parent, name)})
	}
	return groups, nil
}

func filesystemType(path string) int64 {
	var stat unix.Statfs_t
	_ = unix.Statfs(path, &stat) // on failure the type stays 0
	return int64(stat.Type)      //nolint:unconvert // its type differs between architectures
}

// create makes the cgroup, with its parent's controllers (v2) or cpuset (v1).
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
		if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil && filesystemType(parent) == unix.CGROUP_SUPER_MAGIC {
			if err := os.WriteFile(filepath.Join(g.Path, file), value, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// thaw unfreezes the cgroups, since on cgroup v1 not even SIGKILL ends a frozen process.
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
