package verdict

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

func TestFindingsAreRecognised(t *testing.T) {
	defects, err := ParseDefects([]byte(`
defects:
  - {scenario: Drain/a, check: settles, releases: "< 1.10", reason: listed, says: being empty, signs: [stopped]}
  - {scenario: Drain/b, check: no-panic, reason: for its own scenario alone}`), nil)
	must.NoError(t, err)
	v := func(check, message, job string, signs ...string) Violation {
		return Violation{Violation: invariant.Violation{Check: check, Message: message, Job: job, Signs: signs}}
	}
	known := func(v Violation, nomad release.Version, earlier ...Violation) bool {
		return Judge{Defects: defects}.recognise(v, earlier, nomad) != nil
	}
	like := v("settles", "the node being empty", "one", "service", "stopped")
	must.True(t, known(like, "1.9.7"))
	must.False(t, known(like, "1.11.3"))
	must.False(t, known(v("settles", "the node being empty", "one", "service"), "1.9.7"))
	must.False(t, known(v("settles", "c1 to be ready", "one", "stopped"), "1.9.7"))
	must.False(t, known(v("no-panic", "the node being empty", "one", "stopped"), "1.9.7"))

	like.Known = &Note{Reason: "listed"}
	must.True(t, known(v("service-converges", "", "one"), "1.9.7", like))
	must.False(t, known(v("service-converges", "", "two"), "1.9.7", like))

	for entry, want := range map[string]string{"says: x, signs: [stoped]": "list of some of", "signs: [stopped]": "must have says"} {
		_, err := ParseDefects([]byte("defects: [{scenario: Drain/a, reason: r, "+entry+"}]"), nil)
		must.ErrorContains(t, err, want)
	}
}
