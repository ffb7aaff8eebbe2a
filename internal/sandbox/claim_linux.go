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
	claimPrefix = "nomad-e2e-run-"
	cgroupsFile = "cgroups.json"
)

// claim is a temporary folder that stands for all that a run puts on the
// machine itself. It is locked while the run lives, so an unlocked one was left
// by a run that was killed.
type claim struct {
	dir *os.File
}

func newClaim() (*claim, error) {
	stale, _ := filepath.Glob(filepath.Join(os.TempDir(), claimPrefix+"*"))
	for _, path := range stale {
		if abandoned, err := lockClaim(path); err == nil {
			abandoned.release()
		}
	}
	for {
		path, err := os.MkdirTemp("", claimPrefix)
		if err != nil {
			return nil, err
		}
		c, err := lockClaim(path)
		// Another run can sweep a new folder away before it is locked.
		if !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, os.ErrNotExist) {
			return c, err
		}
	}
}

func lockClaim(path string) (*claim, error) {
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
	return &claim{dir}, nil
}

func (c *claim) prepare(keep bool) (*layout, error) {
	prepared := &layout{Dir: filepath.Join(c.dir.Name(), "hosts"), OnDisk: keep}
	var err error
	if keep {
		prepared.Dir, err = os.MkdirTemp(filepath.Dir(c.dir.Name()), "nomad-e2e-kept-")
	} else {
		err = os.Mkdir(prepared.Dir, 0o755)
	}
	if err != nil || os.Geteuid() != 0 {
		return prepared, err
	}

	if prepared.Cgroups, err = planCgroups(filepath.Base(c.dir.Name())); err != nil {
		return nil, err
	}
	list, _ := json.Marshal(prepared.Cgroups)
	if err := os.WriteFile(filepath.Join(c.dir.Name(), cgroupsFile), list, 0o600); err != nil {
		return nil, err
	}
	for _, group := range prepared.Cgroups {
		if err := group.create(); err != nil {
			return nil, fmt.Errorf("%w: as root, local clusters need a writable %s; without root they need none", err, cgroupRoot)
		}
	}
	return prepared, nil
}

// release removes what the claim stands for. If a cgroup is still busy, the folder stays for the next run.
func (c *claim) release() {
	defer c.dir.Close()
	var groups []cgroup
	if list, err := os.ReadFile(filepath.Join(c.dir.Name(), cgroupsFile)); err == nil {
		_ = json.Unmarshal(list, &groups) // half a list means that none was made
	}
	if removeCgroups(groups) == nil {
		_ = os.RemoveAll(c.dir.Name())
	}
}
