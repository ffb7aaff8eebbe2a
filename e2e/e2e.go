// Package e2e is the catalogue: Nomad's promises, each with the steps that put it to the test.
package e2e

import (
	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Families returns the whole catalogue.
func Families() []Family {
	return []Family{Overlap, Reconnect, Drain, VolumeMount, SystemDC}
}
