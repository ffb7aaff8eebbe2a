package invariant

import (
	"slices"
	"testing"

	"github.com/shoenig/test/must"
)

func TestACutIsJudgedTheSameFromEitherEnd(t *testing.T) {
	findings := func(host, peer string) Findings {
		return Judge(told(func(s *story) {
			s.register()
			s.run("a", "c2")
			s.fault("partition", host, peer)
			s.node("c2", down)
			s.also().set("a", stopped, lost)
		}))
	}
	onClient := findings("c2", "s1")
	must.Len(t, 1, onClient.Violations)
	must.Eq(t, "service-converges", onClient.Violations[0].Check)
	must.Eq(t, onClient, findings("s1", "c2"))
}

func TestOnlyAnAgentThatWasDownCountsAsRestarted(t *testing.T) {
	for kind, restarted := range map[string]bool{"packet loss": false, "partition": false, "pause": false, "kill": true, "reboot": true} {
		findings := Judge(told(func(s *story) {
			s.register()
			s.run("a", "c1")
			s.fault(kind, "c1", "s1")()
			s.exit("a")
		}))
		must.Eq(t, restarted, slices.Contains(findings.Violations[0].Signs, "agent-restarted"), must.Sprint(kind))
	}
}

func TestWhatWasSkippedSaysWhetherItWasDecidedLater(t *testing.T) {
	for _, healed := range []bool{true, false} {
		findings := Judge(told(func(s *story) {
			s.register()
			s.run("a", "c1")
			restart := s.fault("kill", "s1")
			s.settle()
			if healed {
				restart()
			}
			s.settle()
		}))
		must.SliceContainsOp(t, findings.Unchecked, Unchecked{Check: "service-converges", Reason: "when the cluster settled, the servers had no quorum", DecidedLater: healed})
	}
}
