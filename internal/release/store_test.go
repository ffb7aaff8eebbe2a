package release

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/sync/errgroup"
)

func fakeNomad(version string) string {
	return "#!/bin/sh\necho Nomad v" + version + "\necho Revision abc\n"
}

func program(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must.NoError(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

func newStore(t *testing.T, source Source) Store { return Store{t.TempDir(), source} }

func mustBeOneLine(t *testing.T, err error, want string) {
	t.Helper()
	must.ErrorContains(t, err, want)
	must.StrNotContains(t, err.Error(), "\n")
	must.Less(t, 500, len(err.Error()))
}

// slowSource writes a binary that runs before it is whole.
type slowSource struct {
	installs atomic.Int32
	halfway  func()
}

func (*slowSource) Name() string { return "slow" }

func (s *slowSource) Install(ctx context.Context, v Version, dir string) (string, error) {
	s.installs.Add(1)
	path := filepath.Join(dir, "nomad")
	if err := os.WriteFile(path, []byte(fakeNomad(string(v))), 0o700); err != nil {
		return "", err
	}
	if s.halfway(); ctx.Err() != nil {
		return "", ctx.Err()
	}
	return path, os.WriteFile(path, []byte(fakeNomad(string(v))+"# whole\n"), 0o700)
}

func TestStoreDownloadsOnce(t *testing.T) {
	source := &slowSource{halfway: func() { time.Sleep(100 * time.Millisecond) }}
	store := newStore(t, source)
	binaries := make([]Binary, 4)
	var fetches errgroup.Group
	for i := range binaries {
		fetches.Go(func() (err error) {
			binaries[i], err = store.Resolve(t.Context(), "1.11.3")
			return err
		})
	}
	must.NoError(t, fetches.Wait())
	later, err := store.Resolve(t.Context(), "v1.11.3")
	must.NoError(t, err)
	must.Eq(t, []Binary{later, later, later, later}, binaries)
	must.Eq(t, 1, source.installs.Load())
}

func TestStoreRecovers(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	store := newStore(t, &slowSource{halfway: interrupt})
	dir := filepath.Join(store.Dir, "slow", "1.11.3")
	mustRecover := func() {
		t.Helper()
		binary, err := store.Resolve(t.Context(), "1.11.3")
		must.NoError(t, err)
		must.FileContains(t, binary.Path, "# whole")
		must.DirNotExists(t, filepath.Join(dir, "downloads"))
	}

	_, err := store.Resolve(ctx, "1.11.3")
	must.ErrorIs(t, err, context.Canceled)
	must.NoError(t, os.MkdirAll(filepath.Join(dir, "downloads", "of-a-killed-run"), 0o755))
	mustRecover()

	must.NoError(t, os.Truncate(filepath.Join(dir, "nomad"), 0))
	mustRecover()
}

func TestStoreKeepsASlowBinary(t *testing.T) {
	source := &slowSource{halfway: func() {}}
	store := newStore(t, source)
	binary, err := store.Resolve(t.Context(), "1.11.3")
	must.NoError(t, err)
	must.NoError(t, os.WriteFile(binary.Path, []byte("#!/bin/sh\nexec sleep 60\n"), 0o755))

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = store.Resolve(ctx, "1.11.3")
	must.ErrorIs(t, err, context.DeadlineExceeded)
	must.Eq(t, 1, source.installs.Load())
}

func TestResolveAPath(t *testing.T) {
	store := newStore(t, nil)
	path := program(t, "my build", fakeNomad("1.12.0-dev"))
	t.Chdir(filepath.Dir(path))
	binary, err := store.Resolve(t.Context(), "my build")
	must.NoError(t, err)
	must.Eq(t, "1.12.0-dev", binary.Version)
	must.Eq(t, path, binary.Path)

	for path, want := range map[string]string{
		"latest":                                 "neither a version",
		t.TempDir():                              "not a Nomad binary",
		program(t, "notes", "some notes"):        "not a Nomad binary",
		program(t, "fails", "#!/bin/sh\nexit 3"): "exit status 3",
		program(t, "consul", strings.Replace(fakeNomad("1.2.3"), "Nomad", "Consul", 1)): `is not Nomad: its version command printed "Consul v1.2.3`,
		program(t, "odd", fakeNomad("next")):                                            `"next" is not a version`,
	} {
		_, err := store.Resolve(t.Context(), path)
		mustBeOneLine(t, err, want)
		must.ErrorContains(t, err, path)
	}
}
