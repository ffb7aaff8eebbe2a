package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/bindiff"
	"github.com/nomade2e/nomad-e2e/internal/coverage"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Session runs cases on a target, and puts their results in a folder.
type Session struct {
	Config
	*Results

	// ctx ends at an interruption. work, in which the scenarios run, also ends when --fail-fast stops them.
	ctx, work context.Context
	endWork   context.CancelCauseFunc
	target    target.Target
	judge     verdict.Judge
	console   io.Writer
	loan      sharedLoan
	boots     boots
	// confirming is held by the one scenario whose difference --fail-fast is confirming.
	confirming sync.Mutex
	// changed has the functions that differ from the baseline's binary, for --fail-fast.
	changed []bindiff.Function
	// collectors has an entry for each binary that was built with Go's coverage.
	collectors map[*verdict.Run]*coverage.Collector

	mu       sync.Mutex
	resolved map[string]func() (release.Binary, error)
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
	// Do this before catching signals: the inventory may be a pipe that blocks, and Ctrl-C must still work.
	if s.target, err = s.chooseTarget(); err != nil {
		return nil, err
	}
	s.ctx = s.interruptible()
	s.work, s.endWork = context.WithCancelCause(s.ctx)
	if s.Results, err = claimFolder(config); err != nil {
		return nil, err
	}
	binaries, note, err := s.target.Open(s.ctx)
	if err == nil {
		err = s.addRuns(binaries, verdict.Run{Strict: s.Strict, Timers: s.Timers, Target: s.target.Kind(), Catalogue: scenarios, Shard: s.Shard})
	}
	if err == nil {
		err = s.openCollectors()
	}
	if err != nil {
		s.abandon()
		_, closeErr := s.target.Close()
		return nil, errors.Join(err, closeErr)
	}
	for _, binary := range binaries {
		fmt.Fprintln(console, "Testing", binary)
	}
	s.printNote(note)
	return s, nil
}

func (s *Session) printNote(note string) {
	if note != "" {
		fmt.Fprintln(s.console, note)
	}
}

// interruptible returns a context that ends at Ctrl-C. The terminal and the
// outer processes each pass the signal on, so a second one means nothing more.
func (c Config) interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	if c.Timeout > 0 {
		// The last tenth is for the clean-up and the reports.
		time.AfterFunc(c.Timeout/10*9, func() {
			cancel(fmt.Errorf("%w, since go test's -timeout of %s is nearly up", step.ErrInterrupted, c.Timeout))
		})
	}
	// Ctrl-C also ends a tee that reads our output, and the clean-up has to go on.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		cancel(step.ErrInterrupted)
	}()
	return ctx
}

// Resolve returns the binary for a version or a path.
func (s *Session) Resolve(name string) (release.Binary, error) {
	if !release.IsVersion(name) {
		name = s.Path(name)
	}
	s.mu.Lock()
	if s.resolved[name] == nil {
		s.resolved[name] = sync.OnceValues(func() (release.Binary, error) { return s.target.Download(s.ctx, name) })
	}
	resolve := s.resolved[name]
	s.mu.Unlock()
	return resolve()
}

// Context ends when the run is interrupted.
func (s *Session) Context() context.Context { return s.ctx }

// ForgetDefects clears the known defects. Call it before anything runs.
func (s *Session) ForgetDefects() { s.judge.Defects = nil }

// Close writes the reports, prints the summary, and returns the exit status.
func (s *Session) Close() int {
	note, err := s.target.Close()
	coverageNote, coverageErr := s.closeCollectors()
	status := s.finish(s.console, errors.Join(err, coverageErr), s.ctx.Err() != nil)
	s.printNote(coverageNote)
	s.printNote(note)
	if s.stopped() {
		return 1
	} else if status == 0 && s.Broken() {
		return 2
	}
	return status
}

// Broken reports whether the run itself went wrong, whatever its verdicts.
func (s *Session) Broken() bool { return s.errs != nil || s.ctx.Err() != nil }
