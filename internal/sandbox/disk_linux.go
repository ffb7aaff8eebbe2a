package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// ampleDisk is only what clients report as their disk; memory is taken as it is used.
const ampleDisk = "size=256g"

// AddDisk gives a folder of the cell a file system of its own, in memory, which SetDiskFull can fill.
func (c *Cell) AddDisk(dir string) error {
	return c.Do(func() error {
		return errors.Join(os.MkdirAll(dir, 0o755), mount("tmpfs", dir, "tmpfs", 0, ampleDisk+",mode=755"))
	})
}

// SetDiskFull shrinks a disk to what is used of it, which takes no memory, or gives it its room back.
// The kernel refuses to shrink it if more has just been written.
func (c *Cell) SetDiskFull(dir string, full bool) error {
	return c.Do(func() error {
		var disk unix.Statfs_t
		if err := unix.Statfs(dir, &disk); err != nil {
			return err
		}
		size := ampleDisk
		if full {
			// No blocks would mean no limit.
			size = fmt.Sprint("nr_blocks=", max(1, disk.Blocks-disk.Bfree))
		}
		return mount("tmpfs", dir, "tmpfs", unix.MS_REMOUNT, size)
	})
}

// Overlay lays a folder of the cell's own over one of the machine's. The cell still sees the machine's files, and what it
// writes there stays in own.
func (c *Cell) Overlay(dir, own string) error {
	return c.Do(func() error {
		if err := errors.Join(os.MkdirAll(own+"/upper", 0o755), os.MkdirAll(own+"/work", 0o755)); err != nil {
			return err
		}
		return mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", dir, own))
	})
}
