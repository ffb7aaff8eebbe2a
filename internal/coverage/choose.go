package coverage

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// releaseProfile is the only one that has the generated scenarios.
const releaseProfile = "release"

// choose returns a quick set of scenarios that together reach some blocks, and the blocks that none of them reaches.
// Finding the quickest is the set cover problem, so it takes whichever reaches the most new blocks per second, again and again.
func choose(candidates []scenario, blocks []int) (chosen []scenario, left []int) {
	for left = slices.Clone(blocks); len(left) > 0; {
		best, bestRate := scenario{}, 0.0
		for _, s := range candidates {
			gain := 0
			for _, block := range left {
				if s.reach.has(block) {
					gain++
				}
			}
			if rate := float64(gain) / max(s.Seconds, 1); rate > bestRate {
				best, bestRate = s, rate
			}
		}
		if bestRate == 0 {
			break
		}
		chosen, left = append(chosen, best), slices.DeleteFunc(left, best.reach.has)
	}
	return chosen, left
}

// withoutRedundant drops, slowest first, each scenario that reaches none of the blocks alone.
// An early choice can be made needless by the later ones.
func withoutRedundant(chosen []scenario, blocks []int) []scenario {
	slices.SortStableFunc(chosen, func(a, b scenario) int { return cmp.Compare(a.Seconds, b.Seconds) })
	for i := len(chosen) - 1; i >= 0; i-- {
		others := slices.Concat(chosen[:i], chosen[i+1:])
		needed := slices.ContainsFunc(blocks, func(block int) bool {
			return chosen[i].reach.has(block) && !slices.ContainsFunc(others, func(s scenario) bool { return s.reach.has(block) })
		})
		if !needed {
			chosen = others
		}
	}
	return chosen
}

// commandsFor says how to reach some blocks again.
func (c *Coverage) commandsFor(blocks []int, catalogue []string) (text string) {
	// A scenario that ended in an error may be quick only because it was cut short, so it is the last resort.
	judged := slices.DeleteFunc(slices.Clone(c.scenarios), func(s scenario) bool { return !s.Verdict.Judged() })
	chosen, left := choose(judged, blocks)
	more, left := choose(c.scenarios, left)
	chosen = withoutRedundant(append(chosen, more...), blocks)

	var listed []verdict.Result
	var commands, names []string
	for _, s := range chosen {
		// The repro command gives a user's file a name that the catalogue may have too, but then the run has no catalogue.
		if names = append(names, s.Name); slices.Contains(catalogue, s.Name) && slices.Contains(c.run.Catalogue, s.Name) {
			listed = append(listed, s.Result)
		} else {
			commands = append(commands, s.Rerun)
		}
	}
	if len(listed) > 0 {
		commands = append(commands, runCommand(c.run, listed))
	}
	if len(commands) > 0 {
		text = fmt.Sprintf("\nTo reach the reached lines again, with %s:\n  %s\n", wording.Count(len(unique(names)), "scenario"), strings.Join(unique(commands), "\n  "))
	}
	if len(left) > 0 {
		text += "\nSome lines were reached only by a cluster that has no result in this folder, such as a plain test's or one that the explorer discarded.\n"
	}
	return text
}

func runCommand(run *verdict.Run, results []verdict.Result) string {
	command := "nomad-e2e run --nomad " + wording.Quote(run.Nomad.Path)
	if slices.ContainsFunc(results, func(r verdict.Result) bool { return r.Family() == verdict.GeneratedFamily }) {
		command += " --profile " + releaseProfile
	}
	if run.Timers == "stock" {
		command += " --timers stock"
	}
	var names []string
	for _, r := range results {
		names = append(names, regexp.QuoteMeta(r.Name))
	}
	return command + " --run " + wording.Quote("^("+strings.Join(unique(names), "|")+")$")
}

func unique(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
