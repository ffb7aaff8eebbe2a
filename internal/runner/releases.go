package runner

import (
	"context"
	"sync"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Downloader gets releases for the sandbox, which has no network.
type Downloader struct{ source string }

// Resolve is called through net/rpc.
func (d *Downloader) Resolve(version string, binary *release.Binary) (err error) {
	*binary, err = release.Get(context.Background(), d.source, version)
	return err
}

// Resolve returns the binary for a version or a path.
func (s *Session) Resolve(name string) (release.Binary, error) {
	if !release.IsVersion(name) {
		name = s.Path(name)
	}
	s.mu.Lock()
	if s.resolved[name] == nil {
		s.resolved[name] = sync.OnceValues(func() (release.Binary, error) { return s.download(name) })
	}
	resolve := s.resolved[name]
	s.mu.Unlock()
	return resolve()
}

// Resolve returns the binary for a version or a path.
func (t *Trial) Resolve(name string) (release.Binary, error) { return t.session.Resolve(name) }
