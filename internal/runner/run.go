package runner

import (
	"cmp"
	"errors"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Run runs a scenario as soon as the target has room for
// it, and records the result. started, if not nil, is called then. If --fail-fast cuts it short, the result is empty.
func (s *Session) Run(run *verdict.Run, c Case, started func()) verdict.Result {
	result, log := s.Attempt(run, c, started)
	if result.Verdict == verdict.Error && s.stopped() {
		s.Discard(run, result)
		return verdict.Result{}
	} else if result.Verdict == verdict.Fail && run.From == "" {
		s.stopAt(run, c.Name, report.Headline(result))
	}
	if c.Repro != nil && log != nil && run.From == "" && len(s.resultsOf(run, c.Name)) == 0 {
		result.Repros = s.cutDown(run, c, result, log)
	}
	s.Record(run, result)
	return result
}

// Attempt is Run without the recording. It also returns the history, if there is one.
func (s *Session) Attempt(run *verdict.Run, c Case, started func()) (verdict.Result, *history.Log) {
	result := verdict.Result{Name: c.Name, Rule: c.Rule, Rerun: s.rerun(run, c.Name, c.Command)}
	if result.Lacks, result.Reason = s.lacks(run.Nomad, c.Needs); result.Lacks != "" {
		return s.judge.Decide(result, run.Nomad.Version, nil), nil
	}
	a, err := s.admit(run, c)
	if err == nil {
		if err = s.boots.checkHangs(run); err != nil {
			err = errors.Join(err, a.close(false))
		}
	}
	if err != nil {
		result.Reason, result.Untrusted = err.Error(), true
		return s.judge.Decide(result, run.Nomad.Version, nil), nil
	}
	if started != nil {
		started()
	}

	began := time.Now()
	err = a.start(c)
	if s.boots.record(run, a.Outcome().Reason, time.Since(began)); err == nil {
		a.Run(c.Run)
		// Use the session's context. The attempt's has ended if an agent crashed, which a replaced binary can cause.
		if err := a.Cluster.CheckBinaries(s.ctx); err != nil {
			a.Distrust(err)
		}
	}
	return s.conclude(a, c, result, began)
}

// conclude ends an attempt, and completes its result.
func (s *Session) conclude(a *attempt, c Case, result verdict.Result, began time.Time) (verdict.Result, *history.Log) {
	run, log := a.run, a.finish()
	outcome := a.Outcome()
	result.Folder, result.Reason, result.Lacks, result.Untrusted = a.folder, outcome.Reason, outcome.Lacks, outcome.Untrusted
	result = s.judge.Decide(result, run.Nomad.Version, log)
	if result.Verdict == verdict.Fail || result.Verdict == verdict.Fixed {
		if err := a.slot.Interference(s.ctx, log); err != nil {
			result.Reason, result.Untrusted = a.Text.Scrub(err.Error()), true
			result = s.judge.Decide(result, run.Nomad.Version, log)
		}
	}
	if err := a.close(result.Verdict != verdict.Pass || c.DetailOnPass); err != nil {
		result.Reason = strings.TrimPrefix(result.Reason+"; cleaning up: "+a.Text.Scrub(err.Error()), "; ")
		result = s.judge.Decide(result, run.Nomad.Version, log)
	}
	result.Seconds = math.Round(time.Since(began).Seconds()*10) / 10
	return result, log
}

// rerun returns a command that runs one scenario again with the settings of this run.
func (s *Session) rerun(run *verdict.Run, name, command string) string {
	nomad := run.Nomad.Path
	for _, given := range s.releases() {
		if v, err := release.ParseVersion(given); err == nil && release.IsVersion(given) && v == run.Nomad.Version && run.Label() == string(v) {
			nomad = string(v)
		}
	}
	if run.Target != verdict.Local {
		nomad = "" // the cluster decides
	}
	config := s.Config
	if strings.HasPrefix(command, "repro ") {
		config = config.ForRepro()
	}
	on := map[bool]string{true: "1"}
	settings := []struct{ variable, flag, value string }{
		{"NOMAD_E2E_RELEASE", "--nomad", nomad}, {"NOMAD_E2E_SOURCE", "--source", s.Source},
		{"NOMAD_E2E_UPGRADE_FROM", "--upgrade-from", config.UpgradeFrom}, {"NOMAD_E2E_KNOWN", "--known", config.Known},
		{"NOMAD_E2E_TIMERS", "--timers", strings.TrimPrefix(s.Timers, FastTimers)},
		{"NOMAD_E2E_STRICT", "--strict", on[config.Strict]}, {"NOMAD_E2E_INVENTORY", "--inventory", s.Inventory},
		{"NOMAD_E2E", "--existing", on[s.Existing]}, {"NOMAD_E2E_DISRUPT", "--allow-disruption", on[s.Existing && s.Disrupt]},
	}
	var variables, flags string
	for _, setting := range settings {
		if setting.value != "" {
			variables += setting.variable + "=" + wording.Quote(setting.value) + " "
			flags += " " + strings.TrimSuffix(setting.flag+"="+wording.Quote(setting.value), "=1")
		}
	}
	if command != "" {
		return "nomad-e2e " + command + flags
	}
	if strings.HasPrefix(name, verdict.GeneratedFamily+"/") {
		variables, flags = variables+"NOMAD_E2E_PROFILE="+ReleaseProfile+" ", flags+" --profile="+ReleaseProfile
	}
	if s.Package == "" {
		return "nomad-e2e run" + flags + " --run " + wording.Quote("^"+regexp.QuoteMeta(name)+"$")
	}
	pattern := "^Test" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
	return variables + "go test " + wording.Quote(s.Package) + " -tags e2e -run " + wording.Quote(pattern)
}

// Item is one scenario on one binary.
type Item struct {
	Run  *verdict.Run
	Case Case
}

// Everywhere pairs each case with each of the session's binaries, count times.
func (s *Session) Everywhere(cases []Case, count int) []Item {
	var items []Item
	for _, run := range s.Runs {
		for range count {
			for _, c := range cases {
				items = append(items, Item{run, c})
			}
		}
	}
	return items
}

// RunAll starts each item as soon as it is admitted, and prints their progress. The longest go first, or with
// --fail-fast the likeliest to fail.
func (s *Session) RunAll(items []Item, out *os.File) { s.runAll(items, out, func(Item) {}) }

// runAll calls then with each item that has got a result.
func (s *Session) runAll(items []Item, out *os.File, then func(Item)) {
	order := func(a, b Item) int { return cmp.Compare(b.Case.takes(), a.Case.takes()) }
	if s.FailFast {
		order = s.likeliestFirst(items)
	}
	items = slices.SortedStableFunc(slices.Values(items), order)
	// Run the exclusive scenarios last, so that they do not keep the others from running side by side.
	alone := func(item Item) bool { return s.target.RunsAlone(item.Case.Needs) }
	items = append(slices.DeleteFunc(slices.Clone(items), alone), slices.DeleteFunc(items, func(item Item) bool { return !alone(item) })...)
	progress := report.NewProgress(out, len(items), slices.ContainsFunc(items, func(item Item) bool { return item.Run != items[0].Run }))
	defer progress.Close()
	var running sync.WaitGroup
	defer running.Wait()
	for _, item := range items {
		if s.work.Err() != nil {
			return
		}
		admitted := make(chan struct{})
		next := sync.OnceFunc(func() { close(admitted) })
		running.Go(func() {
			defer next()
			result := s.Run(item.Run, item.Case, func() {
				progress.Started(item.Case.Name)
				next()
			})
			if next(); result.Verdict != "" {
				progress.Done(item.Run, result, item.Case.DetailOnPass)
				then(item)
			}
		})
		<-admitted
	}
}
