package main

import (
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/e2eutil"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func promises() string {
	text := "# Promises\n\nWhat the suite holds Nomad to, generated from the code's own words by `make promises`.\n" +
		"The scenarios in bold make up the `core` profile.\n"
	for _, family := range e2e.Families() {
		if family.Name == e2e.Repro.Name {
			continue // adding a repro file must take nothing but the file
		}
		rows := [][]string{{"Scenario", "Rule", "Needs"}}
		for _, s := range slices.SortedFunc(slices.Values(family.Scenarios), func(a, b e2eutil.Scenario) int { return strings.Compare(a.Name, b.Name) }) {
			name := "`" + s.Name + "`"
			if s.Core {
				name = "**" + name + "**"
			}
			rows = append(rows, []string{name, s.Rule, strings.ReplaceAll(strings.Join(s.Needs.List(), "; "), "||", "or")})
		}
		text += "\n## " + family.Name + "\n\n" + wording.MarkdownTable(rows)
	}
	rows := [][]string{{"Check", "Rule", "Kinds"}}
	for _, i := range invariant.All() {
		rows = append(rows, []string{"[`" + i.Check + "`](" + i.URL() + ")", i.Rule, "`" + strings.Join(i.Kinds, "`, `") + "`"})
	}
	return text + "\n## Invariants\n\nThese judge every scenario. Each links the page of Nomad's docs that promises it. [invariants.md](invariants.md) has their exceptions.\n\n" + wording.MarkdownTable(rows)
}
