package release

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Source is a place that versions are downloaded from.
type Source interface {
	// Name is what users call it.
	Name() string
	// Install downloads a version into an empty folder, and returns the binary's path.
	Install(ctx context.Context, v Version, dir string) (string, error)
}

// SourceNamed returns the source with that name. No name means conda where
// micromamba is installed, and hashicorp elsewhere.
func SourceNamed(name string) (Source, error) {
	if name == "" {
		if _, err := exec.LookPath("micromamba"); err == nil {
			return Conda{}, nil
		}
		return HashiCorp{}, nil
	}
	for _, source := range []Source{Conda{}, HashiCorp{}} {
		if source.Name() == name {
			return source, nil
		}
	}
	return nil, fmt.Errorf("unknown source %q: use conda or hashicorp", name)
}

// Conda installs conda-forge's builds with micromamba.
type Conda struct{}

// Name implements Source.
func (Conda) Name() string { return "conda" }

// Install implements Source.
func (Conda) Install(ctx context.Context, v Version, dir string) (string, error) {
	prefix := filepath.Join(dir, "env")
	// With --quiet it would not say why it failed.
	cmd := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "--no-deps", "--always-copy", "nomad=="+string(v))
	var complaint strings.Builder
	cmd.Stderr = &complaint
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("micromamba: %w: %.300s", err, wording.OneLine(complaint.String()))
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

// Name implements Source.
func (HashiCorp) Name() string { return "hashicorp" }

// Install implements Source.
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
	// hc-install loses the error of a download that it refuses, and then misses the file that it did not unpack.
	if missed, ok := errors.AsType[*fs.PathError](err); ok && missed.Op == "chmod" && errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("the download was cut short, or does not match its signed checksum")
	}
	if err != nil {
		// It can quote a whole page, such as a proxy's.
		return "", fmt.Errorf("%.300s", strings.TrimSpace(err.Error()))
	}
	return path, nil
}
