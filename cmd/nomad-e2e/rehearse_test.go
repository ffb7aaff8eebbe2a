package main

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

func TestRehearseRefusesBadInput(t *testing.T) {
	t.Chdir(t.TempDir())
	put(t, "web.hcl", `job "web" {}`)
	for line, want := range map[string]string{
		"":                              "takes at least one job file",
		"missing.hcl":                   "missing.hcl: no such file",
		".":                             ".: is a directory",
		"web.hcl -var":                  "flag needs an argument: --var",
		"web.hcl -var a=1 -var hunter2": "-var takes name=value, and number 2",
		"web.hcl -var a=1 b=hunter2":    "each variable takes a -var of its own",
		"web.hcl -vra=a=hunter2":        "unknown flag: --vra",
		"-var-file=prod.vars web.hcl":   "-var-file: prod.vars: no such file",
		"web.hcl -nomad 1.9.7,1.11.3":   "takes one release",
		"--timers slow web.hcl":         "unknown timers",
	} {
		got := invoke(t, "rehearse "+line)
		must.Eq(t, 2, got.status)
		must.StrContains(t, got.stderr, want)
		must.Eq(t, 1, strings.Count(got.stderr, "\n"))
		must.StrNotContains(t, got.stderr, "hunter2")
	}
	must.StrContains(t, invoke(t, "rehearse -h").stdout, "--var-file")
}

func TestRerunOfARehearsalHasNoValues(t *testing.T) {
	must.Eq(t, "rehearse -var-file=prod.vars -var='password=...' 'my job.hcl'",
		rehearsalCommand([]string{"my job.hcl"}, []string{"password=hunter2"}, []string{"prod.vars"}))
}
