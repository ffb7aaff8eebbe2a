package invariant

import (
	"cmp"
	"slices"
	"testing"

	"github.com/shoenig/test/must"
	"pgregory.net/rapid"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestSpansAgreeWithAScan(t *testing.T) {
	moment := rapid.OneOf(rapid.Map(rapid.IntRange(-2, 40), func(n int) history.Time { return history.Time(n) }), rapid.Just(history.Forever))
	rapid.Check(t, func(t *rapid.T) {
		var tree spans[int]
		var all []span[int]
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				s := span[int]{moment.Draw(t, "from"), moment.Draw(t, "to"), len(all)}
				tree.add(s.from, s.to, s.value)
				all = append(all, s)
			},
			"during": func(t *rapid.T) {
				from, to := moment.Draw(t, "from"), moment.Draw(t, "to")
				var want []int
				for _, s := range all {
					if s.from <= to && s.to >= from {
						want = append(want, s.value)
					}
				}
				slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(all[a].from, all[b].from) })
				must.Eq(t, want, tree.during(from, to))
			},
		})
	})
}

func TestSpansOfAnUnknownKeyAreEmpty(t *testing.T) {
	must.SliceEmpty(t, spansBy[string, int]{}["x"].during(0, history.Forever))
}

func TestStretchesAndUntilAgreeWithTheSeries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var series history.Series[bool]
		at := history.Time(0)
		for _, value := range rapid.SliceOfN(rapid.Ptr(rapid.Bool(), true), 1, 10).Draw(t, "values") {
			at += history.Time(rapid.IntRange(0, 2).Draw(t, "gap"))
			series.States = append(series.States, history.State[bool]{At: at, Value: value})
		}
		isTrue := func(b *bool) bool { return *b }
		var found spans[history.Time]
		for from, to := range intervals(&series, isTrue) {
			found.add(from, to, from)
		}
		for now := range at + 2 {
			var want []history.Time
			if history.Value(series.At(now)) {
				want = append(want, series.Since(now, isTrue))
				must.Less(t, until(&series, isTrue), now)
			}
			must.Eq(t, want, found.during(now, now))
		}
	})
}
