package runner

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestOnlyABuildThatAlwaysHangsIsGivenUp(t *testing.T) {
	var b boots
	hanging, misconfigured, unlucky := new(verdict.Run), new(verdict.Run), new(verdict.Run)
	b.note(unlucky, "", time.Second)
	for range mostHangs {
		must.NoError(t, b.hopeless(hanging))
		b.note(hanging, "s1 is silent", cluster.BootTimeout)
		b.note(unlucky, "s1 is silent", cluster.BootTimeout)
		b.note(misconfigured, "s1 ended by itself", time.Second)
	}
	must.ErrorContains(t, b.hopeless(hanging), "s1 is silent")
	must.NoError(t, b.hopeless(misconfigured))
	must.NoError(t, b.hopeless(unlucky))
}
