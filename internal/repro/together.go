package repro

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// checkTogether returns an error unless each together has its end, and only nomad lines before that.
func (c *checker) checkTogether(s Step) error {
	_, isNomad := s.Action.(Nomad)
	switch {
	case (s.Action == Together{} || s.Action == End{}) && s.When != nil:
		return fmt.Errorf("%s takes no constraint: put it on the nomad lines", s.Action)
	case s.Action == End{} && c.together == 0:
		return errors.New("this end has no together")
	case s.Action == End{} && c.previous == Together{}:
		return errors.New("there is no nomad line between together and end")
	case s.Action == End{}:
		c.together = 0
	case c.together != 0 && !isNomad:
		return fmt.Errorf("only nomad lines can come between the together of line %d and its end", c.together)
	case s.Action == Together{}:
		c.together = s.Line
	}
	return nil
}

func (Together) check(*checker) error { return nil }
func (End) check(*checker) error      { return nil }

// The interpreter gathers the lines between the two, and runs them at the end.
func (Together) run(*interpreter) error { return nil }
func (End) run(*interpreter) error      { return nil }

// takeTogether takes nomad steps at once, and returns the error of the first line that has one.
func (p *interpreter) takeTogether(steps []Step) error {
	gate := &gate{open: make(chan struct{})}
	gate.missing.Store(int64(len(steps)))
	errs := make([]error, len(steps))
	var functions []func()
	for i, s := range steps {
		line := *p
		arrive := sync.OnceFunc(gate.arrive)
		line.beforeWrite = func() {
			arrive()
			gate.wait()
		}
		functions = append(functions, func() {
			defer arrive()
			errs[i] = line.take(s)
		})
	}
	p.Together(functions...)
	return cmp.Or(errs...)
}

// gate holds the first write of each command back until all have got as far, or have ended. The CLI takes a tenth
// of a second or more to start and look things up, which differs by more than most of Nomad's races last.
type gate struct {
	missing atomic.Int64
	open    chan struct{}
}

// gateTimeout is for a command that writes nothing, and waits for what the others do.
const gateTimeout = 3 * time.Second

func (g *gate) arrive() {
	if g.missing.Add(-1) == 0 {
		close(g.open)
	}
}

func (g *gate) wait() {
	select {
	case <-g.open:
	case <-time.After(gateTimeout):
	}
}
