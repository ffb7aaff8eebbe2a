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
	b.record(unlucky, "", time.Second)
	for range maxHangs {
		must.NoError(t, b.checkHangs(hanging))
		b.record(hanging, "s1 is silent", cluster.BootTimeout)
		b.record(unlucky, "s1 is silent", cluster.BootTimeout)
		b.record(misconfigured, "s1 ended by itself", time.Second)
	}
	must.ErrorContains(t, b.checkHangs(hanging), "s1 is silent")
	must.NoError(t, b.checkHangs(misconfigured))
	must.NoError(t, b.checkHangs(unlucky))
}
