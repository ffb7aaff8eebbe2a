package export

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/fault"
)

func TestTextCannotCloseItsBlock(t *testing.T) {
	must.Eq(t, "`````hcl\na\n````\n# b\n`````", fenced("hcl", "a\n````\n# b\n"))
}

func TestEveryFaultCanBeDoneByHand(t *testing.T) {
	for _, verb := range fault.Verbs() {
		if verb != fault.Partition {
			must.StrContains(t, verb.Shell, "HOST", must.Sprint(verb.Name))
		}
	}
}
