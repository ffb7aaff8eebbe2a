package main

import (
	"testing"

	"github.com/shoenig/test"
)

func TestCoverageRefusesBadInput(t *testing.T) {
	t.Chdir(t.TempDir())
	const nomad = `{"format": 1, "results": [], "nomad": {"version": "2.0.5", "sha256": "abc"`
	put(t, "empty/other", "")
	put(t, "plain/2.0.5/results.json", nomad+`}}`)
	put(t, "remote/2.0.5/results.json", nomad+`}, "target": "inventory"}`)
	put(t, "killed/2.0.5/results.json", nomad+`, "covered": true}, "interrupted": true}`)
	for line, want := range map[string]string{
		"missing":                    "no such file",
		"empty":                      "holds no results: name the folder",
		"plain":                      "build it with Go's -cover flag",
		"remote":                     "only from local clusters",
		"killed":                     "written when the run ends",
		"plain --without (":          "--without",
		"plain --diff - --unreached": "none of the others can be",
	} {
		got := invoke(t, "coverage "+line)
		test.Eq(t, 2, got.status, test.Sprint(line))
		test.StrContains(t, got.stderr, want)
		test.Eq(t, "", got.stdout)
	}
}
