package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// ErrInterrupted is why a run ends on Ctrl-C.
var ErrInterrupted = errors.New("the run was interrupted")

// Session is one run of the harness: a target, the binaries under test, and a results folder.
type Session struct {
	Config
	// Runs has the results for each binary.
	Runs []*verdict.Run

	ctx       context.Context
	target    target
	inventory *inventory.Inventory
	download  func(name string) (release.Binary, error)
	judge     verdict.Judge
	out       *folder
	stalls    *stallMeter
	console   io.Writer
	loan      sharedLoan
	boots     boots

	mu       sync.Mutex
	resolved map[string]func() (release.Binary, error)
	errs     error
}

// Open checks all that the user gave, and prints what will be tested. For local
// clusters it enters the sandbox, and the program runs again from its start: see sandbox.Enter.
// scenarios are the names that a known-defects file may use.
func Open(config Config, scenarios []string, console io.Writer) (*Session, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	defects, err := verdict.LoadDefects(config.Path(config.Known), scenarios)
	if err != nil {
		return nil, err
	}
	s := &Session{
		Config: config, console: console, judge: verdict.Judge{Defects: defects, Strict: config.Strict},
		resolved: map[string]func() (release.Binary, error){},
	}
	if config.Inventory != "" {
		// Before Ctrl-C and SIGTERM are ours to handle, since the file may be a pipe that keeps us waiting.
		if s.inventory, err = inventory.Load(config.Path(config.Inventory)); err != nil {
			return nil, err
		}
	}
	if config.remote() {
		s.ctx = s.interruptible()
		s.download = func(name string) (release.Binary, error) { return release.Get(s.ctx, s.Source, name) }
	} else if err := s.enterSandbox(); err != nil {
		return nil, err
	}
	s.stalls = newStallMeter()
	if s.out, err = claimFolder(config); err != nil {
		return nil, err
	}
	if config.remote() {
		err = s.addRemoteRun()
	} else {
		err = s.addLocalRuns()
	}
	if err != nil {
		s.out.abandon(s.Runs)
		return nil, err
	}
	if !config.Existing {
		forgetAmbientCluster()
	}
	return s, nil
}

func (s *Session) enterSandbox() error {
	box, err := sandbox.Enter(sandbox.Options{Outside: &Downloader{s.Source}, Keep: s.Keep, DieWithParent: s.Package != ""})
	if err != nil {
		return err
	}
	s.ctx, s.target = s.interruptible(), &localTarget{s, box, s.newCapacity()}
	s.download = func(name string) (release.Binary, error) {
		binary := new(release.Binary)
		select {
		case call := <-box.Outside.Go("Outside.Resolve", name, binary, nil).Done:
			return *binary, call.Error
		case <-s.ctx.Done():
			return release.Binary{}, context.Cause(s.ctx)
		}
	}
	return nil
}

func (s *Session) addRemoteRun() error {
	target, err := s.reachCluster()
	if err != nil {
		return err
	}
	if err = target.confirm(s); err == nil {
		err = s.addRuns([]release.Binary{target.Nomad})
	}
	if err != nil {
		return errors.Join(err, target.Close())
	}
	s.target = target
	fmt.Fprintln(s.console, target)
	return nil
}

func (s *Session) addLocalRuns() error {
	var binaries []release.Binary
	for _, name := range s.releases() {
		binary, err := s.Resolve(name)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(binaries, binary.Same) {
			binaries = append(binaries, binary)
		}
	}
	if s.UpgradeFrom != "" {
		if _, err := s.Resolve(s.UpgradeFrom); err != nil {
			return fmt.Errorf("the release to upgrade from: %w", err)
		}
	}
	return s.addRuns(binaries)
}

func (s *Session) addRuns(binaries []release.Binary) error {
	for i, binary := range binaries {
		label := string(binary.Version)
		if slices.ContainsFunc(slices.Delete(slices.Clone(binaries), i, i+1), func(b release.Binary) bool { return b.Version == binary.Version }) {
			label += "-" + cmp.Or(binary.Wrapper, binary.SHA256)[:8]
		}
		run := &verdict.Run{Nomad: binary, Interrupted: true, Strict: s.Strict, Timers: s.Timers, Target: s.targetKind(), Dir: filepath.Join(s.out.path, label)}
		if err := os.Mkdir(run.Dir, 0o755); err != nil {
			return fmt.Errorf("the results folder: %w", err)
		}
		s.Runs = append(s.Runs, run)
		if err := run.Save(); err != nil {
			return fmt.Errorf("the results folder: %w", err)
		}
		fmt.Fprintln(s.console, "Testing", binary)
	}
	return nil
}

// interruptible returns a context that ends at Ctrl-C. The terminal and the
// outer processes each pass the signal on, so a second one means nothing more.
func (c Config) interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	if c.Timeout > 0 {
		// The last tenth is for the clean-up and the reports.
		time.AfterFunc(c.Timeout/10*9, func() {
			cancel(fmt.Errorf("%w, since go test's -timeout of %s is nearly up", ErrInterrupted, c.Timeout))
		})
	}
	// Ctrl-C also ends a tee that reads our output, and the clean-up has to go on.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		cancel(ErrInterrupted)
	}()
	return ctx
}

// Context ends when the run is interrupted.
func (s *Session) Context() context.Context { return s.ctx }

// ForgetDefects has no defect count as known. Call it before anything runs.
func (s *Session) ForgetDefects() { s.judge.Defects = nil }

// Record adds a result to those of a binary.
func (s *Session) Record(run *verdict.Run, result verdict.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run.Results = append(run.Results, result)
	if err := run.Save(); err != nil && s.errs == nil {
		s.errs = fmt.Errorf("saving the results: %w", err)
	}
}

// Close writes the reports, prints the summary, and returns the exit status.
func (s *Session) Close() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	lastWord, err := s.target.close()
	if s.errs = errors.Join(s.errs, err); lastWord != "" {
		defer fmt.Fprintln(s.console, lastWord)
	}
	defer func() {
		if s.errs != nil {
			fmt.Fprintln(s.console, "nomad-e2e:", s.errs)
		}
	}()
	var results []verdict.Result
	for _, run := range s.Runs {
		results = append(results, run.Results...)
	}
	if len(results) == 0 && s.ctx.Err() == nil {
		s.out.abandon(s.Runs)
		return verdict.ExitStatus(nil)
	}

	for _, run := range s.Runs {
		run.Interrupted = s.ctx.Err() != nil
		slices.SortStableFunc(run.Results, func(a, b verdict.Result) int { return strings.Compare(a.Name, b.Name) })
		s.errs = errors.Join(s.errs, run.Save())
	}
	s.errs = errors.Join(s.errs, report.Write(s.out.path))
	fmt.Fprint(s.console, report.Closing(s.Runs, s.out.path))

	status := verdict.ExitStatus(results)
	if status == 0 && (s.errs != nil || s.ctx.Err() != nil) {
		return 2
	}
	return status
}

// Broken says whether the run itself went wrong, whatever its verdicts.
func (s *Session) Broken() bool { return s.errs != nil || s.ctx.Err() != nil }
