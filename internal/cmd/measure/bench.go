//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

var benchParts = []part{
	{"core", benchCore}, {"stock", benchStock}, {"catalogue", benchCatalogue}, {"cpu", benchCPU}, {"release", benchRelease}, {"shards", benchShards},
	{"fail-fast", benchFailFast}, {"faults", benchFaults}, {"scale", benchScale},
}

var coreProfile = []string{"run", "--profile", runner.CoreProfile}

func benchCore(s *session) error {
	var times []time.Duration
	// The first run is not counted: it downloads the release and warms the page cache.
	for range 1 + s.repeats(5) {
		m, err := s.runGreen(coreProfile...)
		if err != nil {
			return err
		}
		times = append(times, m.wall)
	}
	took := median(times[1:])
	s.check(took <= 7*time.Second, "the core profile: %s, the median of %d (target 7s)", history.Seconds(took), len(times)-1)
	return nil
}

func benchStock(s *session) error {
	core, err := s.runGreen(coreProfile...)
	if err != nil {
		return err
	}
	var total time.Duration
	for _, result := range core.Results {
		m, err := s.runGreen("run", "--timers", runner.StockTimers, "--run", "^"+result.Name+"$")
		if err != nil {
			return err
		}
		total += m.wall
	}
	s.info("the core scenarios with stock timers, one at a time: %s", history.Seconds(total))
	return nil
}

// secondsPath holds each scenario's duration, so that the runner can start the longest first.
const secondsPath = "testdata/seconds.json"

func benchCatalogue(s *session) error {
	m, err := s.runGreen("run")
	if err != nil {
		return err
	}
	share := 100 * m.ownCPU.Seconds() / (m.machineCPU - m.ownCPU).Seconds()
	s.check(m.wall <= 240*time.Second, "the catalogue of %d: %s (target 240s)", len(m.Results), history.Seconds(m.wall))
	s.check(m.machineMB < 6000, "its memory: %d MB (target under 6000)", m.machineMB)
	s.checkLimit(m)
	s.check(share < 10, "the harness's own CPU: %s, or %.1f%% of the rest (target under 10%%)", history.Seconds(m.ownCPU), share)
	return saveSeconds(m.Results)
}

// checkLimit compares a run's time with the least that any order of its scenarios could take.
func (s *session) checkLimit(m metered) {
	longest := slices.MaxFunc(m.Results, func(a, b verdict.Result) int { return cmp.Compare(a.Seconds, b.Seconds) })
	spread := m.machineCPU.Seconds() / float64(runtime.NumCPU())
	ratio := m.wall.Seconds() / max(longest.Seconds, spread)
	s.check(ratio <= 1.15, "its time is %.2f times the larger of its CPU time over %d cores, %.1fs, and its longest scenario, %s, %.1fs (target 1.15)",
		ratio, runtime.NumCPU(), spread, longest.Name, longest.Seconds)
}

// benchCPU runs only the scenarios that have been released, so that its figure does not move as the catalogue grows.
func benchCPU(s *session) error {
	text, err := os.ReadFile("internal/released/testdata/names.txt")
	if err != nil {
		return err
	}
	var names []string
	for line := range strings.Lines(string(text)) {
		if name, isScenario := strings.CutPrefix(strings.TrimSpace(line), "scenario "); isScenario {
			names = append(names, name)
		}
	}
	m, err := s.runGreen("run", "--run", "^("+strings.Join(names, "|")+")$")
	if err != nil {
		return err
	}
	each := m.machineCPU.Seconds() / float64(len(m.Results))
	s.check(each <= 1.1, "the CPU time of each of %d released scenarios: %.2fs (target 1.1s)", len(m.Results), each)
	return nil
}

func benchShards(s *session) error {
	const shards = 4
	var slowest, total time.Duration
	for k := 1; k <= shards; k++ {
		m, err := s.runGreen("run", "--profile", runner.ReleaseProfile, "--shard", verdict.Shard{K: k, N: shards}.String())
		if err != nil {
			return err
		}
		slowest, total = max(slowest, m.wall), total+m.wall
	}
	ratio := slowest.Seconds() / (total.Seconds() / shards)
	s.check(ratio <= 1.15, "the slowest of %d shards: %s, or %.2f times their mean (target 1.15)", shards, history.Seconds(slowest), ratio)
	return nil
}

func benchRelease(s *session) error {
	m, err := s.runGreen("run", "--profile", runner.ReleaseProfile)
	if err != nil {
		return err
	}
	s.check(m.wall <= 12*time.Minute, "the release profile of %d: %s (target 720s)", len(m.Results), history.Seconds(m.wall))
	s.check(m.machineMB <= 8000, "its memory: %d MB (target 8000)", m.machineMB)
	s.checkLimit(m)
	return saveSeconds(slices.DeleteFunc(m.Results, func(r verdict.Result) bool { return r.Family() != verdict.GeneratedFamily }))
}

// saveSeconds replaces the durations of the families that have run.
func saveSeconds(results []verdict.Result) error {
	var seconds map[string]float64
	text, err := os.ReadFile(secondsPath)
	if err = cmp.Or(err, json.Unmarshal(text, &seconds)); err != nil {
		return err
	}
	maps.DeleteFunc(seconds, func(name string, _ float64) bool {
		return slices.ContainsFunc(results, func(r verdict.Result) bool { return strings.HasPrefix(name, r.Family()+"/") })
	})
	for _, result := range results {
		seconds[result.Name] = math.Ceil(result.Seconds)
	}
	if text, err = json.MarshalIndent(seconds, "", "  "); err != nil {
		return err
	}
	return os.WriteFile(secondsPath, append(text, '\n'), 0o644)
}

func benchFaults(s *session) error {
	var boots, cuts, heals []time.Duration
	for range s.repeats(30) {
		m, err := s.runGreen("run", "--run", "^Reconnect/pinned_job$")
		if err != nil {
			return err
		}
		log, err := m.firstHistory()
		if err != nil {
			return err
		}
		boot, cut, heal := latencies(log)
		boots, cuts, heals = append(boots, boot), append(cuts, cut), append(heals, heal)
	}
	for _, row := range []struct {
		what   string
		times  []time.Duration
		target time.Duration
	}{{"a cluster ready", boots, 2 * time.Second}, {"a partition until unknown", cuts, 2 * time.Second}, {"a heal until ready", heals, time.Second / 2}} {
		s.check(median(row.times) <= row.target, "%s: median %.2fs, worst %.2fs of %d (target %s)",
			row.what, median(row.times).Seconds(), slices.Max(row.times).Seconds(), len(row.times), row.target)
	}
	return nil
}

// latencies times a history with one allocation, partition and heal. Each time includes the harness's own action.
func latencies(log *history.Log) (boot, cut, heal time.Duration) {
	for _, node := range log.Nodes.All {
		ready, _ := node.When((*history.Node).Ready)
		boot = max(boot, ready)
	}
	alloc := log.Allocs.All[0]
	unknown, _ := alloc.When((*history.Alloc).Unknown)
	steps := log.MarksOf(history.Step)
	healing := steps[slices.IndexFunc(steps, func(m history.State[history.Mark]) bool { return strings.HasPrefix(m.Value.Text, "heal") })]
	back := log.Nodes.Get(alloc.First().NodeID).Since(log.End, (*history.Node).Ready)
	return boot, unknown - log.Faults[0].From, back - healing.At
}
