package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// attempt is one run of a scenario: its step runner, its slot on the target and its folder.
type attempt struct {
	*step.Runner
	slot target.Slot
	run  *verdict.Run
	// folder is Dir, relative to the run's.
	folder string
	file   *os.File
	// counters is nil unless the binary was built with Go's coverage.
	counters *counters
}

// admit waits until the target has room. The caller must then call start, finish and close, even if one fails.
func (s *Session) admit(run *verdict.Run, c Case) (*attempt, error) {
	if late, all := c.Needs.LateClients, len(c.Needs.ClientDatacenters()); late < 0 || late > all {
		return nil, fmt.Errorf("%d of %d clients cannot be late", late, all)
	}
	waiting := s.work
	if !c.StartBy.IsZero() {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadline(waiting, c.StartBy)
		defer cancel()
	}
	takes := c.takes()
	if s.FailFast {
		// The target admits the longest first, which would keep a short scenario's repeats waiting behind all the rest.
		takes = 0
	}
	slot, err := s.target.Admit(waiting, run.Nomad, c.Needs, takes)
	if err != nil {
		return nil, err
	}
	a := &attempt{Runner: step.New(s.work), slot: slot, run: run, counters: s.newCounters(run)}
	a.Nomad, a.Resolve, a.Needs, a.Fit, a.Wait = run.Nomad, s.Resolve, c.Needs, slot.Fit(), c.Wait
	for _, hcl := range c.Needs.Config {
		a.Text.HideFile("agent.hcl", []byte(hcl))
	}
	return a, nil
}

// start begins the history, and boots the cluster.
func (a *attempt) start(c Case) (err error) {
	defer func() {
		if err != nil {
			a.FailSetUp(err)
		}
	}()
	header := history.Header{Scenario: c.Name, Rule: c.Rule, Nomad: string(a.Nomad.Version), SHA256: a.Nomad.SHA256, Inspected: true}
	if err := a.slot.Prepare(a.Context(), &header); err != nil {
		return err
	}
	if a.folder, err = makeScenarioFolder(a.run, c.Name); err != nil {
		return err
	}
	a.Dir = a.run.Path(verdict.Result{Folder: a.folder})
	if a.file, err = os.Create(filepath.Join(a.Dir, history.FileName)); err != nil {
		return err
	}
	a.Journal = history.NewJournal(a.file, header, a.Text.History())
	if a.Cluster, err = a.slot.Cluster(a.Journal, a.Abort); err != nil {
		return err
	}
	if license := a.Cluster.License; license != "" {
		a.Text.Hide(license)
	}
	if err := a.counters.begin(a.Cluster); err != nil {
		return err
	}
	return a.Cluster.Boot(a.Context())
}

// finish ends the recording, and returns the history, or nil if none was begun.
// It is read back from its file, so that judging it again later cannot differ.
func (a *attempt) finish() (log *history.Log) {
	if a.Journal == nil {
		return nil
	}
	a.Cluster.StopRecording()
	outcome := a.Outcome()
	a.Journal.Add(history.Record{Checks: &outcome.Checks})
	// Mark the history, so that judging the file alone neither blames Nomad nor passes it.
	if outcome.Untrusted {
		a.Journal.Mark(history.Gap, "%s", outcome.Reason)
	} else if outcome.Reason != "" {
		a.Journal.Mark(history.Abandoned, "%s", outcome.Reason)
	}
	err := errors.Join(a.Journal.Finish(), a.file.Close())
	if err == nil {
		log, err = history.ReadFile(a.file.Name())
	}
	if err != nil {
		a.Distrust(err)
	}
	return log
}

// close removes the cluster or hands it back, after saving the evidence if asked to.
func (a *attempt) close(withEvidence bool) error {
	a.Abort(errors.New("the scenario is over"))
	var errs *multierror.Error
	if a.Cluster != nil {
		if withEvidence {
			errs = multierror.Append(errs, a.saveEvidence())
		}
		a.counters.flush(a.Cluster)
		errs = multierror.Append(errs, a.Cluster.Close())
		a.counters.collect(a.Dir)
	}
	return multierror.Append(errs, a.slot.Release(a.AwaitSteps)).ErrorOrNil()
}

// maxHangs is how many clusters of a binary may hang at their start, with none coming up, before no more are tried.
const maxHangs = 3

// boots tracks cluster starts, so that a build that hangs does not cost a time-out in every scenario.
type boots struct {
	mu     sync.Mutex
	hangs  map[*verdict.Run][]string
	booted map[*verdict.Run]bool
}

// record notes how a cluster's start went. failure is empty if it came up.
func (b *boots) record(run *verdict.Run, failure string, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hangs == nil {
		b.hangs, b.booted = map[*verdict.Run][]string{}, map[*verdict.Run]bool{}
	}
	if failure == "" {
		b.booted[run] = true
	} else if took >= cluster.BootTimeout {
		b.hangs[run] = append(b.hangs[run], failure)
	}
}

func (b *boots) checkHangs(run *verdict.Run) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if hangs := b.hangs[run]; len(hangs) >= maxHangs && !b.booted[run] {
		return fmt.Errorf("not tried, since no cluster of this build has come up: %s", hangs[0])
	}
	return nil
}
