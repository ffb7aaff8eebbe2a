package cluster

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

func TestIsLeaving(t *testing.T) {
	const (
		caught   = "==> Caught signal: terminated\n"
		leaving  = "==> Gracefully shutting down agent...\n"
		shutdown = "    2026-01-02T03:04:05.000Z [INFO]  agent: requesting shutdown\n"
	)
	must.False(t, isLeaving([]byte(caught)))
	must.True(t, isLeaving([]byte(caught+leaving)))
	must.False(t, isLeaving([]byte(caught+leaving+shutdown)))
}

func TestOnlyTheBinaryUnderTestIsCounted(t *testing.T) {
	c := &Cluster{Dir: t.TempDir()}
	must.SliceEmpty(t, c.CoverageEnv())
	tested, older := release.Binary{SHA256: "new", Covered: true}, release.Binary{SHA256: "old", Covered: true}
	a := c.add(Member{Name: "c1"}, tested)
	dirs, err := c.CountCoverage(tested)
	must.NoError(t, err)
	must.Eq(t, []string{c.Dir + "/cover", c.Dir + "/c1/cover"}, dirs)
	for binary, want := range map[release.Binary][]string{
		tested: {"GOCOVERDIR=/run/nomad/cover"}, older: {"GOCOVERDIR=/run/nomad/cover-ignored"}, {SHA256: "plain"}: nil,
	} {
		env, err := a.coverageEnv(binary)
		must.NoError(t, err)
		must.Eq(t, want, env)
	}
	must.DirExists(t, c.Dir+"/c1/cover-ignored")
}
