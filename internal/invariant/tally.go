package invariant

import (
	"cmp"
	"slices"
	"sort"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// tally adds up weights that each hold for a span of time. It answers in logarithmic time, where listing the spans would
// make judging quadratic in a group's count.
type tally struct {
	// begins and ends hold running totals once they are sorted.
	begins, ends []weightAt
	sorted       bool
}

type weightAt struct {
	at     history.Time
	weight int64
}

// add counts a weight from from to to, both included. It must not be called after a query.
func (t *tally) add(from, to history.Time, weight int64) {
	t.begins, t.ends = append(t.begins, weightAt{from, weight}), append(t.ends, weightAt{to, weight})
}

// during returns the weight of the spans that meet from..to.
func (t *tally) during(from, to history.Time) int64 { return t.begunBy(to) - t.endedBefore(from) }

// at returns the weight at a moment.
func (t *tally) at(moment history.Time) int64 { return t.during(moment, moment) }

// atLeastThroughout returns a lower bound of the weight of the spans that cover all of from..to.
func (t *tally) atLeastThroughout(from, to history.Time) int64 {
	return max(0, t.begunBy(from)-t.endedBefore(to))
}

func (t *tally) begunBy(moment history.Time) int64 {
	if t == nil {
		return 0
	}
	t.sort()
	return totalUpTo(t.begins, moment)
}

func (t *tally) endedBefore(moment history.Time) int64 {
	if t == nil {
		return 0
	}
	t.sort()
	return totalUpTo(t.ends, moment-1)
}

func (t *tally) sort() {
	if t.sorted {
		return
	}
	t.sorted = true
	for _, list := range [][]weightAt{t.begins, t.ends} {
		slices.SortFunc(list, func(a, b weightAt) int { return cmp.Compare(a.at, b.at) })
		for i := 1; i < len(list); i++ {
			list[i].weight += list[i-1].weight
		}
	}
}

func totalUpTo(totals []weightAt, moment history.Time) int64 {
	if i := sort.Search(len(totals), func(i int) bool { return totals[i].at > moment }); i > 0 {
		return totals[i-1].weight
	}
	return 0
}

// tallyBy has a tally for each key.
type tallyBy[K comparable] map[K]*tally

func (m *tallyBy[K]) add(key K, from, to history.Time, weight int64) {
	if *m == nil {
		*m = tallyBy[K]{}
	}
	t := (*m)[key]
	if t == nil {
		t = &tally{}
		(*m)[key] = t
	}
	t.add(from, to, weight)
}

// addWhile counts a weight for as long as an allocation matches.
func (m *tallyBy[K]) addWhile(key K, s *allocSeries, match func(*history.Alloc) bool, weight int64) {
	for from, to := range intervals(s, match) {
		m.add(key, from, to, weight)
	}
}
