package explore

import (
	"fmt"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// The folders for repro files, in the results folder.
const (
	findingsFolder = "findings"
	errorsFolder   = "errors"
)

const progressInterval = 30 * time.Second

func (e *explorer) reportProgress() (stop func()) {
	ticker, stopped := time.NewTicker(progressInterval), make(chan struct{})
	go func() {
		for {
			select {
			case <-stopped:
				ticker.Stop()
				return
			case <-ticker.C:
				e.mu.Lock()
				fmt.Fprintf(e.console, "[%s] %s; %d findings, %d being shrunk, %d waiting\n",
					time.Since(e.began).Round(time.Second), e.effort(), len(e.findings)-e.shrinking(), e.shrinking(), len(e.waiting))
				e.mu.Unlock()
			}
		}
	}()
	return func() { close(stopped) }
}

func (e *explorer) effort() string {
	return fmt.Sprintf("%d sequences searched, %d transitions seen, %d more runs to shrink, %d with no verdict",
		e.tally.searched, len(e.generator.seen), max(0, e.tally.runs-e.tally.searched), e.tally.errors)
}

func (f *finding) line() string {
	kind := wording.Either(f.known(), "known", "NEW")
	return fmt.Sprintf("%-5s %s: %d steps, %s, seen %d times in the search", kind, f.name(), f.length(), f.frequency(), f.like)
}
