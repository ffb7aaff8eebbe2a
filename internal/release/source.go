package release

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Source is a place that versions are downloaded from.
type Source interface {
	Name() string
	// Install downloads a version into an empty folder, and returns the binary's path.
	Install(ctx context.Context, v Version, dir string) (string, error)
}

// SourceNamed returns the source with that name. The default is conda if micromamba is installed, else hashicorp.
func SourceNamed(name string) (Source, error) {
	if name == "" {
		_, err := exec.LookPath("micromamba")
		name = wording.Either(err == nil, "conda", "hashicorp")
	}
	switch name {
	case "conda":
		return Conda{}, nil
	case "hashicorp":
		return HashiCorp{}, nil
	}
	return nil, fmt.Errorf("unknown source %q: use conda or hashicorp", name)
}

// Conda installs conda-forge's builds with micromamba.
type Conda struct{}

func (Conda) Name() string { return "conda" }

func (Conda) Install(ctx context.Context, v Version, dir string) (string, error) {
	prefix := filepath.Join(dir, "env")
	// No --quiet: it also hides the reason for a failure.
	cmd := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "--no-deps", "--always-copy", "nomad=="+string(v))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		// With no network, the reason comes after many lines about its retries.
		lines := slices.DeleteFunc(strings.Split(stderr.String(), "\n"), func(line string) bool { return strings.Contains(line, "Retrying in") })
		return "", fmt.Errorf("micromamba: %w: %.300s", err, wording.OneLine(strings.Join(lines, "\n")))
	}
	return filepath.Join(prefix, "bin", "nomad"), nil
}

// HashiCorp installs the official builds, and verifies their signed checksums.
type HashiCorp struct {
	// BaseURL and PublicKey replace HashiCorp's site and signing key.
	BaseURL, PublicKey string
}

// hc-install's own limit of 30 s is too short for Nomad on a slow line.
const downloadTimeout = 15 * time.Minute

func (HashiCorp) Name() string { return "hashicorp" }

func (h HashiCorp) Install(ctx context.Context, v Version, dir string) (string, error) {
	exact, err := version.NewSemver(string(v))
	if err != nil {
		return "", err
	}
	installer := releases.ExactVersion{
		Product: product.Nomad, Version: exact, InstallDir: dir, Timeout: downloadTimeout,
		ApiBaseURL: h.BaseURL, ArmoredPublicKey: h.PublicKey,
	}
	path, err := installer.Install(ctx)
	// hc-install drops the error of a bad download, and then fails to chmod the file that it did not unpack.
	if missed, ok := errors.AsType[*fs.PathError](err); ok && missed.Op == "chmod" && errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("the download was cut short, or does not match its signed checksum")
	}
	if err != nil {
		// Truncate the error, which can quote a whole web page, such as a proxy's.
		return "", fmt.Errorf("%.300s", strings.TrimSpace(err.Error()))
	}
	return path, nil
}
