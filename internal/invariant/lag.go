package invariant

import (
	"sort"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// lateBy is how much later than the servers the recorder may learn of a change, on a busy machine.
const lateBy = time.Second

// lag says that an evaluation was recorded at a moment, and how much longer that took than for the quickest of all.
type lag struct {
	at     history.Time
	behind time.Duration
}

// lagsOf measures how far behind the recording was. Evaluations carry the servers' time, and the one that was recorded
// the quickest shows how their clock stands to ours.
func lagsOf(log *history.Log) (lags []lag) {
	quickest := history.Forever
	for _, s := range log.Evals.All {
		if created := s.First().CreateTime; created != 0 {
			lags = append(lags, lag{s.Born(), s.Born() - history.Time(created)})
			quickest = min(quickest, s.Born()-history.Time(created))
		}
	}
	for i := range lags {
		lags[i].behind -= quickest
	}
	return lags
}

// lateAt adds to lateBy how far behind the recording was seen to be just before t.
func (ix *index) lateAt(t history.Time) time.Duration {
	var behind time.Duration
	for _, l := range ix.lags[sort.Search(len(ix.lags), func(i int) bool { return ix.lags[i].at >= t-staleness }):] {
		if l.at > t {
			break
		}
		behind = max(behind, l.behind)
	}
	return lateBy + behind
}
