package verdict

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

func TestSaysAndSignsRecogniseOnlyFindings(t *testing.T) {
	defects, err := ParseDefects([]byte(`
defects:
  - {scenario: Drain/a, check: settles, releases: "< 1.10", reason: listed, says: being empty, signs: [stopped]}
  - {scenario: Drain/b, check: no-panic, reason: for its own scenario alone}`), nil)
	must.NoError(t, err)
	v := func(check, message string, signs ...string) Violation {
		return Violation{Violation: invariant.Violation{Check: check, Rule: "r", Message: message, Signs: signs}}
	}
	known := func(scenario string, v Violation, nomad release.Version) bool {
		defects.On(nomad).markKnown(scenario, &v, nil)
		return v.Known != nil
	}
	const finding = ExploreFamily + "/trial"
	like := v("settles", "the node being empty", "service", "stopped")
	must.True(t, known(finding, like, "1.9.7"))
	must.False(t, known(finding, like, "1.11.3"))
	must.False(t, known("Drain/b", like, "1.9.7"))
	must.False(t, known(finding, v("settles", "the node being empty", "service"), "1.9.7"))
	must.False(t, known(finding, v("settles", "c1 to be ready", "stopped"), "1.9.7"))
	must.False(t, known(finding, v("no-panic", "the node being empty", "stopped"), "1.9.7"))
}
