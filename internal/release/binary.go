package release

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Binary is a nomad executable whose version command has run.
type Binary struct {
	Version Version `json:"version"`
	// SHA256 is that of Nomad itself, also where Path is a wrapper that starts it.
	SHA256 string `json:"sha256"`
	Path   string `json:"path,omitempty"`
	// Wrapper is the wrapper's SHA-256. A wrapper may pass settings, so it is part of what is tested.
	Wrapper string `json:"wrapper_sha256,omitempty"`
	// Covered is set if Nomad was built with Go's coverage.
	Covered bool `json:"covered,omitempty"`
}

func (b Binary) String() string {
	how := wording.Either(b.Wrapper == "", "at", "through")
	return fmt.Sprintf("Nomad %s %s %s (sha256 %s)", b.Version, how, b.Path, b.Hash())
}

// Hash returns SHA256 for display. It is "unknown" for a cluster that we reach only through its API.
func (b Binary) Hash() string { return cmp.Or(b.SHA256, "unknown") }

// Same reports whether two binaries run the same program in the same way.
func (b Binary) Same(other Binary) bool {
	return b.Version == other.Version && b.SHA256 == other.SHA256 && b.Wrapper == other.Wrapper
}

// A program that hangs is soon refused. A build of Nomad is given long, since the release to upgrade from is inspected
// while the run's other clusters keep the machine busy.
const versionTimeout, nomadVersionTimeout = 10 * time.Second, 2 * time.Minute

var versionLine = regexp.MustCompile(`(?m)^Nomad v(\S+)`)

// Inspect returns the version and hash of the program at path or, for a wrapper, of the Nomad that it starts.
func Inspect(ctx context.Context, path string) (Binary, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Binary{}, err
	}
	b := Binary{Path: path}
	if err := checkRegular(path); err != nil {
		return Binary{}, err
	}
	if b.Version, err = versionOf(ctx, path); err != nil {
		return Binary{}, err
	}
	if b.SHA256 = nomadHash(path); b.SHA256 != "" {
		b.Covered = isCovered(path)
		return b, nil
	}
	if b.SHA256, err = Hash(path); err != nil {
		return Binary{}, err
	}
	if program, found := wrappedProgram(ctx, path); found {
		b.SHA256, b.Wrapper, b.Covered = program.SHA256, b.SHA256, isCovered(program.Path)
		// The program may run only in the wrapper's environment. Then keep the version that the wrapper printed.
		if version, err := versionOf(ctx, program.Path); err == nil {
			b.Version = version
		}
	}
	return b, nil
}

// ErrChanged means that an agent ran a binary other than the one under test.
var ErrChanged = errors.New("the binary under test has changed since the run began")

// firstSeen maps the hash of a wrapper whose Nomad Inspect did not find to the hash that its first agent ran.
var firstSeen sync.Map

// Verify checks that a local agent that was started from b.Path runs b. program is zero if it is unknown.
func (b Binary) Verify(program Program) error {
	want := b.SHA256
	if nomadHash(b.Path) == "" {
		if hash, _ := Hash(b.Path); hash != cmp.Or(b.Wrapper, b.SHA256) { // one that cannot be read has changed too
			return fmt.Errorf("%w: %s is not what it was", ErrChanged, b.Path)
		}
		if b.Wrapper == "" && program.SHA256 != "" {
			first, _ := firstSeen.LoadOrStore(b.SHA256, program.SHA256)
			want = first.(string)
		}
	}
	if program.SHA256 == "" {
		return nil
	}
	if nomadHash(program.Path) != program.SHA256 {
		return fmt.Errorf("%w: %s was replaced while an agent ran it", ErrChanged, program.Path)
	}
	return program.Is(want)
}

// Is returns ErrChanged unless the program has the given hash.
func (p Program) Is(hash string) error {
	if p.SHA256 != hash {
		return fmt.Errorf("%w: an agent runs %s with the sha256 %.12s, and not %.12s", ErrChanged, p.Path, p.SHA256, hash)
	}
	return nil
}

func versionOf(ctx context.Context, path string) (Version, error) {
	ctx, cancel := context.WithTimeout(ctx, wording.Either(nomadHash(path) != "", nomadVersionTimeout, versionTimeout))
	defer cancel()
	output, err := command(ctx, path, "version").Output()
	if err != nil && ctx.Err() != nil {
		return "", fmt.Errorf("%s did not print its version: %w", path, ctx.Err())
	} else if err != nil {
		return "", fmt.Errorf("%s is not a Nomad binary that runs here: %w", path, err)
	}
	match := versionLine.FindSubmatch(output)
	if match == nil {
		return "", fmt.Errorf("%s is not Nomad: its version command printed %.60q", path, output)
	}
	version, err := ParseVersion(string(match[1]))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return version, nil
}

func command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	cmd.WaitDelay = time.Second
	return cmd
}

// Hash returns a file's SHA-256.
func Hash(path string) (string, error) {
	if err := checkRegular(path); err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return hashOf(file)
}

// checkRegular refuses a pipe or a device, since reading one may never end.
func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a Nomad binary that runs here: it is no regular file", path)
	}
	return err
}

func hashOf(content io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return hex.EncodeToString(hash.Sum(nil)), err
}
