package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	runDirPrefix = "nomad-e2e-run-"
	cgroupsFile  = "cgroups.json"
)

// runDir holds or lists all that a run creates outside its namespaces. It is locked during the run, so an unlocked one
// belongs to a killed run and can be removed.
type runDir struct {
	*os.File
}

func newRunDir() (*runDir, error) {
	stale, _ := filepath.Glob(filepath.Join(os.TempDir(), runDirPrefix+"*"))
	for _, path := range stale {
		if abandoned, err := lockRunDir(path); err == nil {
			abandoned.remove()
		}
	}
	for {
		path, err := os.MkdirTemp("", runDirPrefix)
		if err != nil {
			return nil, err
		}
		d, err := lockRunDir(path)
		// Retry if another run took the new folder for a stale one before we locked it.
		if !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, os.ErrNotExist) {
			return d, err
		}
	}
}

func lockRunDir(path string) (*runDir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var info os.FileInfo
	if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		info, err = os.Lstat(path)
	}
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		err = fmt.Errorf("%s belongs to another user", path)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &runDir{dir}, nil
}

func (d *runDir) prepare(keep bool) (*layout, error) {
	prepared := &layout{Dir: filepath.Join(d.Name(), "hosts"), OnDisk: keep}
	var err error
	if keep {
		prepared.Dir, err = os.MkdirTemp(filepath.Dir(d.Name()), "nomad-e2e-kept-")
	} else {
		err = os.Mkdir(prepared.Dir, 0o755)
	}
	if err != nil || os.Geteuid() != 0 {
		return prepared, err
	}

	if prepared.Cgroups, err = planCgroups(filepath.Base(d.Name())); err != nil {
		return nil, err
	}
	list, _ := json.Marshal(prepared.Cgroups)
	if err := os.WriteFile(filepath.Join(d.Name(), cgroupsFile), list, 0o600); err != nil {
		return nil, err
	}
	for _, group := range prepared.Cgroups {
		if err := group.create(); err != nil {
			return nil, fmt.Errorf("%w: as root, local clusters need a writable %s; without root they need none", err, cgroupRoot)
		}
		group.weighLikeAgents()
	}
	return prepared, nil
}

// remove deletes the cgroups and the folder. If a cgroup is busy, the folder stays for the next run to retry.
func (d *runDir) remove() {
	defer d.Close()
	var groups []cgroup
	if list, err := os.ReadFile(filepath.Join(d.Name(), cgroupsFile)); err == nil {
		_ = json.Unmarshal(list, &groups) // the list is written before any cgroup is made
	}
	if removeCgroups(groups) == nil {
		_ = os.RemoveAll(d.Name())
	}
}
