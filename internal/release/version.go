// Package release turns a version or a path into a verified nomad binary, and knows what each version can do.
package release

import (
	"fmt"
	"slices"

	"github.com/hashicorp/go-version"
)

// Default is the release that is tested when none is named.
const Default = "1.11.3"

// Tracked lists the releases that the suite's verdicts were measured on, oldest first.
var Tracked = []string{"1.3.14", "1.4.9", "1.5.0", "1.5.6", "1.6.3", "1.7.7", "1.9.7", "1.11.2", "1.11.3"}

// Version is a version of Nomad as its binary prints it, without the "v".
type Version string

// ParseVersion accepts a version with or without its "v".
func ParseVersion(text string) (Version, error) {
	parsed, err := version.NewSemver(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a version", text)
	}
	return Version(parsed.String()), nil
}

// core drops -dev, -beta and +ent, so that such builds count as the release that they lead to.
func (v Version) core() *version.Version {
	parsed, err := version.NewSemver(string(v))
	if err != nil {
		return version.Must(version.NewSemver("0.0.0"))
	}
	return parsed.Core()
}

func (v Version) Compare(other Version) int { return v.core().Compare(other.core()) }

// Previous returns the newest tracked release of an older minor version.
func (v Version) Previous() (Version, bool) {
	segments := v.core().Segments()
	minor := Version(fmt.Sprintf("%d.%d.0", segments[0], segments[1]))
	for _, tracked := range slices.Backward(Tracked) {
		if Version(tracked).Compare(minor) < 0 {
			return Version(tracked), true
		}
	}
	return "", false
}
