// Package outsider is copied into a module of its own, as somebody else's tests.
package outsider

import (
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/e2eutil"
)

func TestMain(m *testing.M) { e2eutil.Main(m) }

func TestPlain(t *testing.T) {
	nomad := e2eutil.NomadClient(t)
	e2eutil.WaitForLeader(t, nomad)
	job, err := e2eutil.Parse2(t, "example.nomad.hcl")
	must.NoError(t, err)
	id := "example-" + e2eutil.ShortID()
	job.ID, job.TaskGroups[0].Count = &id, new(3)
	_, _, err = nomad.Jobs().Register(job, nil)
	must.NoError(t, err)

	count := func(t *testing.T, status string) (n int) {
		allocs, _, err := e2eutil.NomadClient(t).Jobs().Allocations(id, false, nil)
		must.NoError(t, err)
		for _, a := range allocs {
			if a.ClientStatus == status {
				n++
			}
		}
		return n
	}
	e2eutil.Wait(t, func() (bool, error) {
		n := count(t, "running")
		return n == 2, fmt.Errorf("%d running", n)
	})
	t.Run("a subtest shares the cluster", func(t *testing.T) { must.Eq(t, 2, count(t, "running")) })
	must.StrContains(t, e2eutil.DumpEvals(nomad, id), `filtered by "distinct_hosts"`)

	e2eutil.WaitForJobStopped(t, nomad, id)
	must.Eq(t, 2, count(t, "complete"))

	_, err = e2eutil.Parse2(t, "missing.hcl")
	must.ErrorIs(t, err, os.ErrNotExist)
}

func TestSandboxed(t *testing.T) {
	must.Eq(t, "", os.Getenv("NOMAD_ADDR")+os.Getenv("NOMAD_TOKEN"))
	interfaces, err := net.Interfaces()
	must.NoError(t, err)
	for _, i := range interfaces {
		must.False(t, i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0, must.Sprintf("%s leads somewhere", i.Name))
	}
}
