package runner

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestTheCataloguesSecondsCanBeRead(t *testing.T) {
	must.Less(t, Case{Name: "Unheard/of"}.takes(), Case{Name: "Overlap/static_port"}.takes())
}
