package runner

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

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

// RunAll starts each item as soon as it is admitted, the longest first, and prints their progress.
func (s *Session) RunAll(items []Item, out *os.File) {
	items = slices.SortedStableFunc(slices.Values(items), func(a, b Item) int { return cmp.Compare(b.Case.takes(), a.Case.takes()) })
	// Those that can share a cluster do so only if they come together.
	alone := func(item Item) bool { return s.target.RunsAlone(item.Case.Needs) }
	items = append(slices.DeleteFunc(slices.Clone(items), alone), slices.DeleteFunc(items, func(item Item) bool { return !alone(item) })...)
	progress := report.NewProgress(out, len(items), len(s.Runs) > 1)
	defer progress.Close()
	var running sync.WaitGroup
	defer running.Wait()
	for _, item := range items {
		if s.ctx.Err() != nil {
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
			progress.Done(item.Run, result, item.Case.DetailOnPass)
		})
		<-admitted
	}
}
