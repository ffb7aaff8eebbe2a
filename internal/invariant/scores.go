package invariant

import (
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// The names of the parts of a node's score.
const (
	scoreFit          = "binpack"
	scoreAntiAffinity = "job-anti-affinity"
	scorePenalty      = "node-reschedule-penalty"
	scoreAffinity     = "node-affinity"
	scoreSpread       = "allocation-spread"
	scorePreemption   = "preemption"
)

// scoreSlack covers rounding.
const scoreSlack = 1e-6

var scoresRight = Invariant{
	Check: "scores-right",
	Rule:  "Each node that the scheduler scores gets what its load, the job's affinities and spreads and a recent failure give it, and the best of them gets the allocation.",
	Docs:  "docs/concepts/scheduling/placement",
	Kinds: []string{"best-not-chosen", "wrong-total", "wrong-fit", "wrong-anti-affinity", "wrong-penalty", "wrong-affinity", "wrong-spread"},
	needs: inspections,
	always: func(j *judge) {
		plans := map[planKey][]*allocSeries{}
		var order []planKey
		for _, s := range bornInEpoch(j, j.Allocs.All) {
			a := s.First()
			v, ok := j.versionOf(a)
			if !ok || v.perNode() || len(a.Metrics.ScoreMetaData) == 0 {
				continue
			}
			j.judgeWinner(s)
			// A replacement that is placed during a canary deployment is scored with parts of two versions.
			if from := j.placedFrom(s); j.Jobs.Get(a.Job()).Always(from, s.Born(), func(job *history.Job) bool { return job.JobVersion == *a.Version }) {
				for _, score := range a.Metrics.ScoreMetaData {
					j.judgeScore(s, v, score, from)
				}
				key := planKey{groupOf(a), s.Born()}
				if plans[key] == nil {
					order = append(order, key)
				}
				plans[key] = append(plans[key], s)
			}
		}
		for _, key := range order {
			j.judgeSpread(plans[key])
		}
	},
}

// planKey names the part of one plan that is about a group.
type planKey struct {
	groupKey
	at history.Time
}

func (j *judge) nodeName(id string) string { return history.Value(j.Nodes.Get(id).Last()).Name }

func (j *judge) judgeWinner(s *allocSeries) {
	a := s.First()
	chosen, best := math.Inf(-1), a.Metrics.ScoreMetaData[0]
	for _, score := range a.Metrics.ScoreMetaData {
		if score.NodeID == a.NodeID {
			chosen = score.NormScore
		}
		if score.NormScore > best.NormScore {
			best = score
		}
	}
	// The scheduler sets aside the first few nodes that score 0 or less, and may never come back to them.
	if best.NormScore > max(0, chosen)+scoreSlack {
		j.violate("best-not-chosen", s.Born(), ofAllocs(a), "%s was placed there, though %s had the best score, %.3f", a.Label(), j.nodeName(best.NodeID), best.NormScore)
	}
}

func (j *judge) judgeScore(s *allocSeries, v version, score history.NodeScore, from history.Time) {
	a, t := s.First(), s.Born()
	states := j.Nodes.Get(score.NodeID).Between(from, t)
	if len(states) != 1 || states[0].Value == nil {
		return // we cannot tell which state the scheduler saw
	}
	node := states[0].Value
	expect := func(kind, part string, got, least, most float64) {
		if got < least-scoreSlack || got > most+scoreSlack {
			want := least
			if got > most {
				want = most
			}
			j.violate(kind, t, ofAllocs(a), "for %s, %s got the %s score %.3f, where %.3f is the nearest that is right", a.Label(), node.Name, part, got, want)
		}
	}
	least, most := totalOf(score)
	expect("wrong-total", "final", score.NormScore, least, most)

	if want, known := j.affinityScore(node, v); known {
		expect("wrong-affinity", scoreAffinity, score.Scores[scoreAffinity], want, want)
	}
	if p := j.Allocs.Get(a.PreviousAllocation); p != nil && p.First().NodeID == node.ID && p.Always(from, t, (*history.Alloc).Failed) {
		expect("wrong-penalty", scorePenalty, score.Scores[scorePenalty], -1, -1)
	} else if a.PreviousAllocation == "" {
		expect("wrong-penalty", scorePenalty, score.Scores[scorePenalty], 0, 0)
	}
	// The rest goes by what else is on the node, which includes placements of the same plan that were then rejected.
	if _, evicts := score.Scores[scorePreemption]; evicts || j.IsShared(node.Name) || j.mayHaveBeenCut(s, from) {
		return
	}
	here, own := groupOnNode{groupOf(a), node.ID}, int64(0)
	if node.ID == a.NodeID {
		own = 1
	}
	antiAffinity := func(others int64) float64 {
		return -float64(min(others, 1)) * float64(others+1) / float64(max(1, v.count()))
	}
	// The scheduler counts a failed allocation too if the same plan gives it a time for its reschedule.
	expect("wrong-anti-affinity", scoreAntiAffinity, score.Scores[scoreAntiAffinity],
		antiAffinity(j.counts().heldOn[here].during(from, t)+j.countOn(here, wantedFailed).during(from, t)-own), antiAffinity(j.counts().unfinishedOn[here].atLeastThroughout(from, t)))

	if least, most, known := j.fitScores(s, v, node, from); known {
		expect("wrong-fit", scoreFit, score.Scores[scoreFit], least, most)
	}
}

// mayHaveBeenCut reports whether the leader may have taken only a part of an allocation's plan, as it does when a node
// has changed or another plan has got there first.
func (ix *queries) mayHaveBeenCut(s *allocSeries, from history.Time) bool {
	t := s.Born()
	return ix.changesToRoom.during(from-lateBy, t-1) > 0
}

// totalOf returns the mean of the parts that count. Releases differ on whether an affinity score of 0 does.
func totalOf(score history.NodeScore) (least, most float64) {
	var sum, n float64
	for _, part := range slices.Sorted(maps.Keys(score.Scores)) {
		if value := score.Scores[part]; value != 0 || !slices.Contains([]string{scoreAntiAffinity, scorePenalty, scoreAffinity}, part) {
			sum, n = sum+value, n+1
		}
	}
	other := sum / n
	if value, listed := score.Scores[scoreAffinity]; listed && value == 0 {
		other = sum / (n + 1)
	}
	return min(sum/n, other), max(sum/n, other)
}

func (ix *queries) affinityScore(node *history.Node, v version) (score float64, known bool) {
	affinities := slices.Concat(v.job.Affinities, v.group.Affinities)
	for _, task := range v.group.Tasks {
		affinities = append(affinities, task.Affinities...)
	}
	var total float64
	for _, a := range affinities {
		weight := float64(history.Value(a.Weight))
		switch total += math.Abs(weight); ix.satisfies(node, api.NewConstraint(a.LTarget, a.Operand, a.RTarget)) {
		case yes:
			score += weight
		case maybe:
			return 0, false
		case no:
		}
	}
	return score / max(total, 1), true
}

// fitScores bounds the score of the scheduler's algorithm by the least and the most that the node can have had on it.
func (j *judge) fitScores(s *allocSeries, v version, node *history.Node, from history.Time) (least, most float64, known bool) {
	a, t := s.First(), s.Born()
	configs := j.Scheduler.Between(from, t+staleness)
	capacity, uses := capacityOf(node), usageOf(a)
	// A core is worth another number of MHz on each node. A node pool can have an algorithm of its own.
	if len(configs) != 1 || !runsAllAtOnce(v.group) || len(a.AllocatedResources.Cores()) > 0 || capacity.cpu <= 0 || capacity.memory <= 0 ||
		node.NodePool != "" && node.NodePool != api.NodePoolDefault {
		return 0, 0, false
	}
	// The curve gives 0 for an empty node and 1 for a full one.
	packing := func(used func(nodeResource) int64) float64 {
		free := func(r resource, has int64) float64 { return 1 - float64(used(nodeResource{node.ID, r}))/float64(has) }
		return min(1, max(0, (20-math.Pow(10, free(cpuMHz, capacity.cpu))-math.Pow(10, free(memoryMB, capacity.memory)))/18))
	}
	least = packing(func(r nodeResource) int64 { return uses[r.resource] + j.counts().booked[r].atLeastThroughout(from, t) })
	most = packing(func(r nodeResource) int64 {
		if node.ID == a.NodeID {
			return j.counts().held[r].during(from, t)
		}
		return uses[r.resource] + j.counts().held[r].during(from, t)
	})
	if configs[0].Value.SchedulerAlgorithm == api.SchedulerAlgorithmSpread {
		return 1 - most, 1 - least, true
	}
	return least, most, true
}
