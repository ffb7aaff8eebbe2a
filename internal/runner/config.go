// Package runner decides which case runs when, and keeps the results folder, for go test and for the command alike.
package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const (
	FastTimers  = "fast"
	StockTimers = "stock"
)

// Config is what the user chooses for a run.
type Config struct {
	// Releases is a comma-separated list of versions and paths.
	Releases    string
	Source      string
	UpgradeFrom string
	Out         string
	Known       string
	Timers      string
	Profile     string
	Strict      bool
	Keep        bool
	// FailFast ends the run at the first fail, regression or confirmed change.
	FailFast bool
	Shard    verdict.Shard
	// ReleaseChosen says that Releases is not just the default.
	ReleaseChosen bool

	// With neither an Inventory nor Existing, clusters are local.
	Inventory string
	Existing  bool
	Disrupt   bool
	// AnyTarget is set by the commands that can run on other clusters.
	AnyTarget bool

	// AgentsPerCore is for work that is lighter than the catalogue.
	AgentsPerCore int
	// OwnTasks is set where only the catalogue or the explorer runs, so that no task is a user's real program.
	OwnTasks bool

	// Base is the folder that relative paths start from.
	Base string
	// Package is set under go test, to the package's path from Base.
	Package string
	// Timeout is when go test would end the program with a panic.
	Timeout time.Duration
}

// FromEnv reads the NOMAD_E2E variables.
func FromEnv() (Config, error) {
	text := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	var errs error
	flag := func(name string) bool {
		on, err := strconv.ParseBool(cmp.Or(text(name), "0"))
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s is %q: use 1 or 0", name, text(name)))
		}
		return on
	}
	c := Config{
		Releases:      cmp.Or(text("NOMAD_E2E_RELEASE"), release.Default),
		Source:        text("NOMAD_E2E_SOURCE"),
		UpgradeFrom:   text("NOMAD_E2E_UPGRADE_FROM"),
		Out:           text("NOMAD_E2E_OUT"),
		Known:         text("NOMAD_E2E_KNOWN"),
		Timers:        cmp.Or(text("NOMAD_E2E_TIMERS"), FastTimers),
		Profile:       cmp.Or(text("NOMAD_E2E_PROFILE"), FullProfile),
		Strict:        flag("NOMAD_E2E_STRICT"),
		Keep:          flag("NOMAD_TEST_SKIPCLEANUP"),
		ReleaseChosen: text("NOMAD_E2E_RELEASE") != "",
		Inventory:     text("NOMAD_E2E_INVENTORY"),
		Existing:      flag("NOMAD_E2E"),
		Disrupt:       flag("NOMAD_E2E_DISRUPT"),
	}
	return c, errs
}

func (c Config) validate() error {
	switch n := len(c.releases()); {
	case c.Timers != FastTimers && c.Timers != StockTimers:
		return fmt.Errorf("unknown timers %q: use fast or stock", c.Timers)
	case n == 0:
		return errors.New("no release is named")
	case n > 1 && c.Package != "":
		return errors.New("go test takes one release; nomad-e2e run --nomad takes a list")
	}
	_, err := release.SourceNamed(c.Source)
	return err
}

// Capacity is how many agents this machine runs at a time.
func (c Config) Capacity() int { return target.Capacity(c.AgentsPerCore) }

func (c Config) releases() []string { return wording.SplitList(c.Releases) }

// Path makes a path that the user gave absolute.
func (c Config) Path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Base, path)
}

// ForRepro leaves out the settings that the repro command does not take.
func (c Config) ForRepro() Config {
	c.Known, c.Strict, c.UpgradeFrom = "", false, ""
	return c
}
