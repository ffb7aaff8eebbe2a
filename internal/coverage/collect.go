package coverage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Variable names the folder in which a program that was built with coverage writes its metadata when it starts, and
// its counters when it exits. Without it, the program prints a warning.
const Variable = "GOCOVERDIR"

// Go names its files covmeta.HASH and covcounters.HASH.PID.TIME, where the hash is that of the metadata.
const (
	metadataPrefix = "covmeta."
	countersPrefix = "covcounters."
)

// Collector sums the counters of one binary over a run.
type Collector struct {
	covdata covdata
	// dir is the binary's folder in the results, and work is a folder in it that lasts as long as the run.
	dir, work string
	// hash is that of the binary's metadata.
	hash      string
	functions functions

	// mu also lets only one cluster's counters be read at a time, which bounds the CPU and memory that this takes.
	mu    sync.Mutex
	total *profile
}

// NewCollector prepares to collect the counters of the binary at nomad, for the absolute folder dir.
// Unless it fails, the caller must call Close.
func NewCollector(ctx context.Context, nomad, dir string) (_ *Collector, err error) {
	c := &Collector{dir: dir, work: filepath.Join(dir, ".cover")}
	if c.covdata, err = findCovdata(ctx); err != nil {
		return nil, err
	}
	if err := os.Mkdir(c.work, 0o755); err != nil {
		return nil, err
	}
	if err := c.readMetadata(ctx, nomad); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// readMetadata has the binary write its metadata, which lists all its blocks and functions.
func (c *Collector) readMetadata(ctx context.Context, nomad string) (err error) {
	version := exec.CommandContext(ctx, nomad, "version")
	version.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", Variable+"="+c.work)
	if _, err := output(version); err != nil {
		return err
	}
	written := filesIn(c.work, metadataPrefix)
	if len(written) != 1 {
		return fmt.Errorf("it writes no coverage data: -coverpkg must include the main package, and a wrapper must pass %s on", Variable)
	}
	c.hash = strings.TrimPrefix(filepath.Base(written[0]), metadataPrefix)
	if c.functions, err = c.covdata.functions(c.work); err != nil {
		return err
	}
	if c.total, err = c.covdata.profile(c.work); err != nil {
		return err
	}
	for i := range c.total.blocks {
		c.total.blocks[i].Count = 0 // no scenario has asked for the version
	}
	return nil
}

// filesIn returns the paths of the files in a folder whose names have a prefix. A missing folder has none.
func filesIn(dir, prefix string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// RemoveMetadata removes the metadata that a process has written to a folder when it started. Nomad's takes 1 MB
// of a host's memory, a process can write its counters without it, and the collector has a copy.
func RemoveMetadata(dir string) {
	for _, path := range filesIn(dir, metadataPrefix) {
		_ = os.Remove(path) // it only takes room
	}
}

// Add counts what one cluster's processes have written to some folders, and stores that in the scenario's folder.
// lostAgents is how many of its agent processes wrote nothing.
func (c *Collector) Add(dirs []string, lostAgents int, scenarioDir string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	input, err := os.MkdirTemp(c.work, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(input)
	err = os.Symlink(filepath.Join(c.work, metadataPrefix+c.hash), filepath.Join(input, metadataPrefix+c.hash))
	for i, dir := range dirs {
		// The hash leaves out the counters of any other program with coverage that a task or a step has run.
		for _, path := range filesIn(dir, countersPrefix+c.hash) {
			// Each host has PIDs of its own, so the folder's number keeps the names apart.
			err = errors.Join(err, os.Symlink(path, filepath.Join(input, fmt.Sprint(filepath.Base(path), i))))
		}
	}
	if err != nil {
		return err
	}
	counted, err := c.covdata.profile(input)
	if err != nil {
		return err
	}
	reached := reachOf(counted)
	if reached.LostAgents = lostAgents; reached.Layout != c.total.layout() {
		return errors.New("covdata has listed other blocks than it did when the run began")
	}
	c.total.add(counted)
	return store(filepath.Join(scenarioDir, ReachName), reached)
}

// Save writes the profile of all that has been added.
func (c *Collector) Save() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(store(filepath.Join(c.dir, functionsName), c.functions), c.total.save(filepath.Join(c.dir, ProfileName)))
}

// Close removes the collector's temporary files.
func (c *Collector) Close() error { return os.RemoveAll(c.work) }
