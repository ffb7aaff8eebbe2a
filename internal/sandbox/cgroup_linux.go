package sandbox

import (
	"errors"
	"fmt"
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

// initScope is the cgroup in which systemd keeps itself on cgroup v2.
const initScope = "init.scope"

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
		err := enableControllers(parent)
		if errors.Is(err, unix.EBUSY) && parent == cgroupRoot {
			err = errors.Join(vacateRoot(), enableControllers(parent))
		}
		// Before 1.7 an executor moves itself there, to kill the rest of a task's cgroup. Without it, a task's children live on.
		return errors.Join(err, os.Mkdir(filepath.Join(g.Path, initScope), 0o755))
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

// weighLikeAgents gives a run's cgroup, on cgroup v1, the CPU share of many threads. Every task and Docker engine is in it, and
// every agent beside it. By default they would all get as much as one thread of one agent, and so starve on a busy machine.
func (g cgroup) weighLikeAgents() {
	const threads, sharesOfThread = 16, 1024
	if shares, err := os.OpenFile(filepath.Join(g.Path, "cpu.shares"), os.O_WRONLY, 0); err == nil { // only one hierarchy has it
		_, _ = fmt.Fprint(shares, threads*sharesOfThread)
		_ = shares.Close()
	}
}

// enableControllers gives a v2 cgroup's children the controllers that Nomad uses.
func enableControllers(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	// In one write, since a root that has processes would take some of them, and could then have no ordinary children.
	change := ""
	for _, controller := range strings.Fields(string(available)) {
		if slices.Contains([]string{"cpu", "cpuset", "io", "memory", "pids"}, controller) {
			change += "+" + controller + " "
		}
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(change), 0)
}

// vacateRoot moves a container's processes out of its root cgroup, as systemd would. Only a machine's own root may both
// have processes and give its children controllers. The container's limits apply to them as before.
func vacateRoot() error {
	scope := filepath.Join(cgroupRoot, initScope)
	if err := os.MkdirAll(scope, 0o755); err != nil {
		return err
	}
	// A process can fork while the others are moved.
	for range 100 {
		listed, err := os.ReadFile(filepath.Join(cgroupRoot, "cgroup.procs"))
		if err != nil || len(listed) == 0 {
			return err
		}
		for pid := range strings.FieldsSeq(string(listed)) {
			if err := os.WriteFile(filepath.Join(scope, "cgroup.procs"), []byte(pid), 0); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return errors.New("the container's root cgroup has processes that cannot be moved")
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
