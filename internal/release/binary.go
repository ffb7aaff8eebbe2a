package release

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

// Binary is a nomad program that has been seen to run.
type Binary struct {
	Version Version `json:"version"`
	SHA256  string  `json:"sha256"`
	Path    string  `json:"path,omitempty"`
}

func (b Binary) String() string {
	return fmt.Sprintf("Nomad %s at %s (sha256 %s)", b.Version, b.Path, b.Hash())
}

// Hash is SHA256 for people. It is unknown for a cluster of which we have only the API.
func (b Binary) Hash() string { return cmp.Or(b.SHA256, "unknown") }

const versionTimeout = 10 * time.Second

var versionLine = regexp.MustCompile(`(?m)^Nomad v(\S+)`)

// Inspect asks the program at path for its version, and hashes it.
func Inspect(ctx context.Context, path string) (Binary, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Binary{}, err
	}
	hash, err := Hash(path)
	if err != nil {
		return Binary{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "version")
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		return Binary{}, fmt.Errorf("%s is not a Nomad binary that runs here: %w", path, err)
	}
	match := versionLine.FindSubmatch(output)
	if match == nil {
		return Binary{}, fmt.Errorf("%s is not Nomad: its version command printed %.60q", path, output)
	}
	version, err := ParseVersion(string(match[1]))
	if err != nil {
		return Binary{}, fmt.Errorf("%s: %w", path, err)
	}
	return Binary{version, hash, path}, nil
}

// Hash returns a file's SHA-256.
func Hash(path string) (string, error) {
	// A device may never end.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a Nomad binary that runs here: it is no regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
