//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// tally counts each scenario's verdicts over many runs.
type tally map[string]map[verdict.Verdict]int

func (t tally) add(results []verdict.Result) tally {
	for _, r := range results {
		if t[r.Name] == nil {
			t[r.Name] = map[verdict.Verdict]int{}
		}
		t[r.Name][r.Verdict]++
	}
	return t
}

func (t tally) count(verdicts ...verdict.Verdict) (n int) {
	for _, counts := range t {
		for _, v := range verdicts {
			n += counts[v]
		}
	}
	return n
}

// unsteady names the scenarios that have had a red verdict, or both of the green ones. Some verdicts can be left aside.
func (t tally) unsteady(aside ...verdict.Verdict) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		counts := maps.Clone(t[name])
		for _, v := range aside {
			delete(counts, v)
		}
		if len(counts) > 1 || counts[verdict.Fail]+counts[verdict.Fixed]+counts[verdict.Error] > 0 {
			names = append(names, fmt.Sprint(name, " ", t[name]))
		}
	}
	return names
}
