package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"
)

// Store keeps downloaded releases.
type Store struct {
	Dir    string
	Source Source
}

// Get resolves a version or a path through the store in the user's cache folder.
func Get(ctx context.Context, source, versionOrPath string) (Binary, error) {
	from, err := SourceNamed(source)
	if err != nil {
		return Binary{}, err
	}
	cache, err := os.UserCacheDir()
	if err != nil && IsVersion(versionOrPath) {
		return Binary{}, err
	}
	return Store{filepath.Join(cache, "nomad-e2e"), from}.Resolve(ctx, versionOrPath)
}

var versionLike = regexp.MustCompile(`^v?\d+(\.\d+)+([-+][\w.+-]+)?$`)

// IsVersion reports whether the argument is a version, and not a path.
func IsVersion(versionOrPath string) bool { return versionLike.MatchString(versionOrPath) }

// Resolve returns the binary for a version or a path, downloading it if need be.
func (s Store) Resolve(ctx context.Context, versionOrPath string) (Binary, error) {
	if !IsVersion(versionOrPath) {
		if _, err := os.Stat(versionOrPath); err != nil {
			return Binary{}, fmt.Errorf("the release is neither a version, such as %s, nor a file: %w", Default, err)
		}
		return Inspect(ctx, versionOrPath)
	}
	v, err := ParseVersion(versionOrPath)
	if err != nil {
		return Binary{}, err
	}
	binary, err := s.fetch(ctx, v)
	if err != nil {
		return Binary{}, fmt.Errorf("cannot get Nomad %s from the source %q: %w", v, s.Source.Name(), err)
	}
	return binary, nil
}

// fetch holds a lock, and moves a binary into place only once it is verified, so that no run sees a partial one.
func (s Store) fetch(ctx context.Context, v Version) (Binary, error) {
	dir := filepath.Join(s.Dir, s.Source.Name(), string(v))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return Binary{}, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return Binary{}, err
	}
	defer lock.Close()

	path := filepath.Join(dir, "nomad")
	// One that is only slow to answer would be no faster if it were downloaded again.
	if binary, err := Inspect(ctx, path); err == nil || errors.Is(err, context.DeadlineExceeded) {
		return binary, err
	}

	// A killed run's installer may still be writing, so each download has its own folder.
	downloads := filepath.Join(dir, "downloads")
	if err := os.MkdirAll(downloads, 0o755); err != nil {
		return Binary{}, err
	}
	defer os.RemoveAll(downloads)
	staging, err := os.MkdirTemp(downloads, "")
	if err != nil {
		return Binary{}, err
	}
	installed, err := s.Source.Install(ctx, v, staging)
	if err != nil {
		return Binary{}, err
	}
	binary, err := Inspect(ctx, installed)
	if err != nil {
		return Binary{}, err
	}
	if binary.Version.Compare(v) != 0 {
		return Binary{}, fmt.Errorf("it delivered Nomad %s", binary.Version)
	}
	// The exec driver runs the binary again as the task's user.
	if err := os.Chmod(installed, 0o755); err != nil {
		return Binary{}, err
	}
	if err := os.Rename(installed, path); err != nil {
		return Binary{}, err
	}
	fmt.Fprintf(os.Stderr, "Downloaded Nomad %s from the source %q.\n", v, s.Source.Name())
	binary.Path = path
	return binary, nil
}
