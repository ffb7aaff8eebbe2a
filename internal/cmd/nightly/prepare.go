package main

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/e2eutil"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// onLinux is true if this machine can run the hosts' binary, and so local clusters.
const onLinux = runtime.GOOS == "linux"

type options struct {
	root, profile, baseline, harness, state string
	limit                                   time.Duration
}

// prepare finds every mistake that can be found before machines cost money.
func prepare(ctx context.Context, o options) (*nightly, error) {
	n := &nightly{options: o, deadline: time.Now().Add(o.limit)}
	ctx, cancel := n.withLimit(ctx)
	defer cancel()

	config, err := readEnvironment()
	if err != nil {
		return nil, err
	}
	if err := o.check(config); err != nil {
		return nil, err
	}
	if n.root, err = filepath.Abs(o.root); err != nil {
		return nil, err
	}
	n.nomad = config.Releases
	inputs := inputs{Timers: config.Timers}
	if err := inputs.setNomad(ctx, config); err != nil {
		return nil, err
	}

	id := time.Now().UTC().Format("20060102-150405-") + strconv.Itoa(os.Getpid())
	if n.out, err = filepath.Abs(cmp.Or(config.Out, filepath.Join("results", id))); err != nil {
		return nil, err
	}
	if n.state, err = stateFolder(o.state, id, n.out); err != nil {
		return nil, err
	}
	if err := createResultsFolder(n.out); err != nil {
		return nil, err
	}

	architecture, glibc := inputs.requirements()
	// Only some roots declare these. Terraform ignores an undeclared variable if it comes from the environment.
	err = errors.Join(
		os.Setenv("TF_VAR_run_id", cmp.Or(os.Getenv("TF_VAR_run_id"), id)),
		os.Setenv("TF_VAR_lifetime_minutes", strconv.Itoa(int(lifetime(o.limit).Minutes()))),
		os.Setenv("TF_VAR_binary_glibc", glibc),
		os.Setenv("TF_VAR_architecture", cmp.Or(architecture, os.Getenv("TF_VAR_architecture"), "x86_64")),
	)
	if err != nil {
		return nil, err
	}
	n.workspace, err = newWorkspace(n.state, n.root, n.out, inputs)
	return n, err
}

// settings are the only NOMAD_ variables that are kept. Another could point the harness at a production cluster.
var settings = []string{
	"NOMAD_E2E_RELEASE", "NOMAD_E2E_SOURCE", "NOMAD_E2E_UPGRADE_FROM", "NOMAD_E2E_OUT",
	"NOMAD_E2E_STRICT", "NOMAD_E2E_KNOWN", "NOMAD_E2E_TIMERS", "NOMAD_LICENSE", "NOMAD_LICENSE_PATH",
}

// readEnvironment reads the settings, and edits the environment that the harness and Terraform inherit.
func readEnvironment() (runner.Config, error) {
	var errs error
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "NOMAD_") && !slices.Contains(settings, name) {
			errs = errors.Join(errs, os.Unsetenv(name))
		}
	}
	timers := cmp.Or(strings.TrimSpace(os.Getenv("NOMAD_E2E_TIMERS")), runner.StockTimers)
	errs = errors.Join(errs, os.Setenv("NOMAD_E2E_TIMERS", timers))
	config, err := runner.FromEnv()
	// Terraform runs its provisioners in another folder.
	if path := os.Getenv("NOMAD_LICENSE_PATH"); path != "" {
		absolute, absErr := filepath.Abs(path)
		_, statErr := os.Stat(absolute)
		errs = errors.Join(errs, absErr, statErr, os.Setenv("NOMAD_LICENSE_PATH", absolute))
	}
	if !onLinux {
		// Otherwise the gate would compare the results with the build for this machine's OS.
		errs = errors.Join(errs, os.Unsetenv("NOMAD_E2E_RELEASE"))
	}
	return config, errors.Join(errs, err)
}

func (o options) check(config runner.Config) error {
	if o.limit <= 0 || o.limit > maxLimit {
		return fmt.Errorf("-limit is %s: it must be above 0 and at most %s, for all to end within two hours", o.limit, maxLimit)
	}
	if config.Timers != runner.FastTimers && config.Timers != runner.StockTimers {
		return fmt.Errorf("unknown timers %q: use fast or stock", config.Timers)
	}
	if len(wording.SplitList(config.Releases)) != 1 {
		return fmt.Errorf("NOMAD_E2E_RELEASE is %q: the nightly takes one release", config.Releases)
	}
	if files, _ := fs.Glob(os.DirFS(o.root), "*.tf"); len(files) == 0 {
		return fmt.Errorf("%q is not a Terraform root: no .tf file can be read there", o.root)
	}
	for _, program := range []string{"terraform", o.harness} {
		if _, err := exec.LookPath(program); err != nil {
			return err
		}
	}
	catalogue := e2eutil.Cases(e2e.Families()...)
	if _, err := runner.InProfile(catalogue, o.profile); err != nil {
		return err
	}
	if o.baseline != "" {
		if _, err := verdict.Load(o.baseline); err != nil {
			return fmt.Errorf("the baseline: %w", err)
		}
	}
	_, err := verdict.LoadDefects(config.Known, runner.Names(catalogue))
	return err
}

// inputs are the variables that every root takes.
type inputs struct {
	NomadVersion *string `json:"nomad_version"`
	NomadBinary  *string `json:"nomad_binary"`
	Timers       string  `json:"timers"`
	SecretsDir   string  `json:"secrets_dir"`
}

// setNomad gives the hosts the binary that local clusters run. Off Linux, the hosts download a version themselves.
func (in *inputs) setNomad(ctx context.Context, config runner.Config) error {
	switch {
	case onLinux:
		binary, err := release.Get(ctx, config.Source, config.Releases)
		if err != nil {
			return err
		}
		in.NomadBinary = &binary.Path
		if config.UpgradeFrom != "" {
			if _, err := release.Get(ctx, config.Source, config.UpgradeFrom); err != nil {
				return fmt.Errorf("the release to upgrade from: %w", err)
			}
		}
		return nil
	case release.IsVersion(config.Releases):
		in.NomadVersion = new(strings.TrimPrefix(config.Releases, "v"))
		return nil
	}
	path, err := filepath.Abs(config.Releases)
	in.NomadBinary = &path
	if architecture, _ := in.requirements(); err == nil && architecture == "" {
		return fmt.Errorf("%s is neither a version nor a Linux binary for x86_64 or arm64", config.Releases)
	}
	return err
}

// requirements returns what the binary needs of a host: its processor, as AWS names it, and the newest version of the C
// library whose symbols it uses. Either is empty if it is not known.
func (in *inputs) requirements() (architecture, glibc string) {
	if in.NomadBinary == nil {
		return "", ""
	}
	file, err := elf.Open(*in.NomadBinary)
	if err != nil {
		return "", ""
	}
	defer file.Close()
	return map[elf.Machine]string{elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "arm64"}[file.Machine], newestGlibc(file)
}

func newestGlibc(file *elf.File) string {
	needs, _ := file.DynamicVersionNeeds() // a static binary has none
	newest := 0
	for _, library := range needs {
		for _, need := range library.Needs {
			var minor int
			if _, err := fmt.Sscanf(need.Dep, "GLIBC_2.%d", &minor); err == nil {
				newest = max(newest, minor)
			}
		}
	}
	return wording.Either(newest == 0, "", fmt.Sprint("2.", newest))
}

func stateFolder(chosen, id, out string) (string, error) {
	if chosen == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		chosen = filepath.Join(cache, "nomad-e2e", "nightly", id)
	}
	dir, err := filepath.Abs(chosen)
	if err != nil {
		return "", err
	}
	if within, err := filepath.Rel(out, dir); err == nil && filepath.IsLocal(within) {
		return "", fmt.Errorf("the state folder %s would put secrets among the results in %s", dir, out)
	}
	// The state folder is removed at the end, so the results must not be in it.
	if within, err := filepath.Rel(dir, out); err == nil && filepath.IsLocal(within) {
		return "", fmt.Errorf("the results in %s would be removed with the state folder %s", out, dir)
	}
	return dir, nil
}
