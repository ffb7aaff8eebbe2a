package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/e2eutil"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

func promises() string {
	text := "# Promises\n\nWhat the suite holds Nomad to, generated from the code's own words by `make promises`.\n" +
		"The scenarios in bold make up the `core` profile.\n"
	for _, family := range e2e.Families() {
		if family.Name == e2e.Repro.Name {
			continue // adding a repro file must take nothing but the file
		}
		text += "\n## " + family.Name + "\n\n| Scenario | Rule | Needs |\n|---|---|---|\n"
		for _, s := range slices.SortedFunc(slices.Values(family.Scenarios), func(a, b e2eutil.Scenario) int { return strings.Compare(a.Name, b.Name) }) {
			name := "`" + s.Name + "`"
			if s.Core {
				name = "**" + name + "**"
			}
			text += fmt.Sprintf("| %s | %s | %s |\n", name, s.Rule, strings.ReplaceAll(strings.Join(s.Needs.List(), "; "), "||", "or"))
		}
	}
	text += "\n## Invariants\n\nThese judge every scenario. [invariants.md](invariants.md) has their exceptions.\n\n| Check | Rule |\n|---|---|\n"
	for _, i := range invariant.All() {
		text += fmt.Sprintf("| `%s` | %s |\n", i.Check, i.Rule)
	}
	return text
}
