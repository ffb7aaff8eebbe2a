package e2eutil

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestTheHarnessKnowsItsOwnModule(t *testing.T) {
	must.True(t, testsOwnModule())
}
