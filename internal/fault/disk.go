package fault

import (
	"context"
	"errors"
	"fmt"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// FillDisk leaves no room in an agent's data folder. As on any full disk, what is deleted there makes room again.
var FillDisk = register(Verb{
	Name: "fill-disk", Story: "a client's disk fills up, and is freed", Need: cluster.FullDisks, Weight: 1,
	Effects: history.Effects{DiskFull: true}, Undo: FreeDisk, do: fillDisk,
	Shell: "mount -o remount,size=$(df --output=used $ROOT/HOST/data | tail -1 | xargs)k $ROOT/HOST/data",
})

// FillDisk leaves no room in the agent's data folder.
func (s Steps) FillDisk() { s.take(FillDisk) }

// FreeDisk undoes FillDisk.
var FreeDisk = register(Verb{Name: "free-disk", Need: cluster.FullDisks, do: freeDisk, Shell: "mount -o remount,size=50g $ROOT/HOST/data"})

// FreeDisk undoes FillDisk.
func (s Steps) FreeDisk() { s.take(FreeDisk) }

func diskFull(e history.Effects) bool { return e.DiskFull }

func fillDisk(ctx context.Context, c call) error {
	if c.Under(diskFull) {
		return fmt.Errorf("the disk of %s is full already", c.Name)
	}
	c.record(c.fault())
	return cluster.Poll(ctx, "the disk to be full", func(ctx context.Context) error {
		if err := c.Host.SetDiskFull(c.DataDir, true); err != nil {
			return err
		}
		if c.writeProbe(ctx) == nil {
			return errors.New("it can still be written to")
		}
		return ctx.Err()
	})
}

func freeDisk(ctx context.Context, c call) error {
	filled := c.inForce(diskFull)
	if len(filled) == 0 {
		return fmt.Errorf("the disk of %s is not full", c.Name)
	}
	err := c.Host.SetDiskFull(c.DataDir, false)
	if err == nil {
		err = c.writeProbe(ctx)
	}
	if err == nil {
		c.end(filled...)
	}
	return err
}

// writeProbe writes two blocks to the data folder, since an empty disk keeps room for one, and removes them.
func (c call) writeProbe(ctx context.Context) error {
	_, err := c.Host.Run(ctx, `trap 'rm -f "$FILE"' EXIT; head -c $((2 * $(getconf PAGESIZE))) /dev/zero >"$FILE"`, "FILE="+c.DataDir+"/.probe")
	return err
}
