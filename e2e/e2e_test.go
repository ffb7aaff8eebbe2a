//go:build e2e

package e2e

import (
	"testing"

	"github.com/nomade2e/nomad-e2e/e2eutil"
)

func TestMain(m *testing.M) { e2eutil.Main(m, Families()...) }

func TestOverlap(t *testing.T)     { e2eutil.Run(t, Overlap) }
func TestReconnect(t *testing.T)   { e2eutil.Run(t, Reconnect) }
func TestDrain(t *testing.T)       { e2eutil.Run(t, Drain) }
func TestVolumeMount(t *testing.T) { e2eutil.Run(t, VolumeMount) }
func TestSystemDC(t *testing.T)    { e2eutil.Run(t, SystemDC) }
func TestUpdate(t *testing.T)      { e2eutil.Run(t, Update) }
func TestFailover(t *testing.T)    { e2eutil.Run(t, Failover) }
func TestRecovery(t *testing.T)    { e2eutil.Run(t, Recovery) }
func TestUpgrade(t *testing.T)     { e2eutil.Run(t, Upgrade) }
func TestDocker(t *testing.T)      { e2eutil.Run(t, Docker) }
func TestRepro(t *testing.T)       { e2eutil.Run(t, Repro) }
func TestGenerated(t *testing.T)   { e2eutil.Run(t, Generated) }
