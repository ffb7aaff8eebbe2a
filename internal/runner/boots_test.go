package runner

import (
	"errors"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestOnlyABuildThatAlwaysHangsIsGivenUp(t *testing.T) {
	var b boots
	hanging, misconfigured, unlucky := new(verdict.Run), new(verdict.Run), new(verdict.Run)
	b.note(unlucky, nil, time.Second)
	for range mostHangs {
		must.NoError(t, b.hopeless(hanging))
		b.note(hanging, errors.New("s1 is silent"), cluster.BootTimeout)
		b.note(unlucky, errors.New("s1 is silent"), cluster.BootTimeout)
		b.note(misconfigured, errors.New("s1 ended by itself"), time.Second)
	}
	must.ErrorContains(t, b.hopeless(hanging), "s1 is silent")
	must.NoError(t, b.hopeless(misconfigured))
	must.NoError(t, b.hopeless(unlucky))
}
