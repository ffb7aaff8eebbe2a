package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// BootTimeout bounds each stage of a start. It is long because a busy
	// machine is slow; an agent that exits is noticed at once.
	BootTimeout  = 90 * time.Second
	pollInterval = 50 * time.Millisecond
)

// Poll calls try until it succeeds. After BootTimeout it returns the last error.
func Poll(ctx context.Context, what string, try func(context.Context) error) error {
	return PollFor(ctx, BootTimeout, what, try)
}

// PollFor is Poll with a time-out of the caller's.
func PollFor(ctx context.Context, timeout time.Duration, what string, try func(context.Context) error) error {
	attempts, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for {
		err := try(attempts)
		if err == nil {
			return nil
		}
		if last == nil || attempts.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pollInterval):
		case <-attempts.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("waited %s for %s: %w", timeout, what, last)
		}
	}
}

// Each calls do for all the items concurrently, and returns the error of the first item that has one.
func Each[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { errs[i] = do(item) })
	}
	running.Wait()
	return cmp.Or(errs...)
}
