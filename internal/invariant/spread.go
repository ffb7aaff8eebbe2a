package invariant

import (
	"cmp"
	"math"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// judgeSpread checks the spread scores of a plan's placements. Each depends on those before it, so it takes a plan
// that only adds instances, which are placed in the order of their indexes, or that has a single placement.
func (j *judge) judgeSpread(placed []*allocSeries) {
	first, t := placed[0].First(), placed[0].Born()
	v, _ := j.versionOf(first)
	spreads := slices.Concat(v.job.Spreads, v.group.Spreads)
	if len(spreads) == 0 {
		return
	}
	from := j.placedFrom(placed[0])
	// The weights of several blocks are shared out over whichever groups the evaluation has come to so far.
	if len(spreads) > 1 || len(v.job.TaskGroups) > 1 {
		j.unchecked("the job %s has several spread blocks or groups", first.JobID)
		return
	}
	if j.mayHaveBeenCut(placed[0], from) || len(placed) > 1 && slices.ContainsFunc(placed, func(s *allocSeries) bool {
		return s.First().PreviousAllocation != "" || s.First().DeploymentStatus.Canary
	}) {
		return
	}
	spread := spreadCount{Spread: spreads[0], count: v.count(), used: map[string]int{}}
	valueOn := func(nodeID string) (string, bool) { return spread.valueOf(j.Nodes.Get(nodeID).Known(t)) }
	// One that the plan stops or updates in place is counted in a way of the scheduler's own, and so is a purged job's.
	key, counted := groupOf(first), j.countByValue(groupOf(first), spread.Attribute)
	all := j.counts().unfinished[key]
	if counted.overcounted || all.during(from, t) != all.atLeastThroughout(from, t)+int64(len(placed)) || j.updatesInPlace[first.EvalID] ||
		j.Jobs.Get(key.job).First().CreateIndex != first.Version.CreateIndex {
		return
	}
	for value, allocs := range counted.byValue {
		if n := int(allocs.at(t - 1)); n > 0 && value != "" {
			spread.used[spread.share(value)] += n
		}
	}
	for _, s := range slices.SortedFunc(slices.Values(placed), func(a, b *allocSeries) int { return cmp.Compare(indexOf(a.First()), indexOf(b.First())) }) {
		a := s.First()
		for _, score := range a.Metrics.ScoreMetaData {
			value, set := valueOn(score.NodeID)
			if got := score.Scores[scoreSpread]; set && !spread.allows(value, got) {
				j.violate("wrong-spread", t, ofAllocs(a), "for %s, %s got the spread score %.3f, when its share of the group had %d of %.1f allocations",
					a.Label(), j.nodeName(score.NodeID), got, spread.used[value], spread.wanted(value))
				return
			}
		}
		if value, set := valueOn(a.NodeID); set {
			spread.used[value]++
		}
	}
}

// spreadCount is how a group of some count is spread so far.
type spreadCount struct {
	*api.Spread
	count int
	used  map[string]int
}

// otherValues stands for the values that no target names, which share what the targets leave over.
const otherValues = "*"

func (s spreadCount) valueOf(node *history.Node) (value string, set bool) {
	if node == nil {
		return "", false
	}
	value, set, _ = resolve(node, s.Attribute)
	return s.share(value), set
}

// share returns the target that a value counts towards.
func (s spreadCount) share(value string) string {
	if len(s.SpreadTarget) > 0 && !slices.ContainsFunc(s.SpreadTarget, func(t *api.SpreadTarget) bool { return t.Value == value }) {
		return otherValues
	}
	return value
}

// wanted is how many allocations a value should get.
func (s spreadCount) wanted(value string) float64 {
	if len(s.SpreadTarget) == 0 {
		return float64(s.count) / float64(max(1, len(s.used)))
	}
	left := 100
	for _, target := range s.SpreadTarget {
		if left -= int(target.Percent); target.Value == value {
			return float64(target.Percent) / 100 * float64(s.count)
		}
	}
	return float64(left) / 100 * float64(s.count)
}

// allows reports whether a node with some value may get a score. With targets, that is the part of its share that would
// still be missing. For an even spread, the docs promise only that an emptier value is preferred.
func (s spreadCount) allows(value string, score float64) bool {
	if len(s.SpreadTarget) > 0 {
		wanted := s.wanted(value)
		if wanted <= 0 {
			return score < 0
		}
		return math.Abs(score-(wanted-float64(s.used[value]+1))/wanted) < scoreSlack
	}
	fewest, most := math.MaxInt, 0
	for _, n := range s.used {
		fewest, most = min(fewest, n), max(most, n)
	}
	switch n := s.used[value]; {
	case most == 0:
		return score == 0
	case n < most && n <= fewest:
		return score > 0
	case n == most:
		return score < 0
	}
	return true
}
