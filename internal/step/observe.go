package step

import (
	"cmp"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Observe does for a program that takes no steps of ours what those would do: it notes each of its commands, brings the history
// up to date after it, and marks each moment at which the cluster has settled. stop ends that, and lets the cluster settle once more.
func (r *Runner) Observe() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan error, 1)
	go func() { stopped <- r.observe(stopping) }()
	return func() {
		close(stopping)
		err := <-stopped
		if err == nil {
			err = r.Settle()
		}
		if err != nil {
			r.fail(err)
		}
	}
}

func (r *Runner) observe(stopping <-chan struct{}) error {
	var inspected time.Time
	for seen, last := 0, false; !last; {
		select {
		case <-stopping:
			last = true
		default:
		}
		commands := history.Ask(r.Journal, func(l *history.Log) []history.State[history.Command] { return l.Commands[seen:] })
		for _, c := range commands {
			r.Journal.Add(history.Record{At: c.Value.Sent, Mark: &history.Mark{Kind: history.Step, Text: strings.TrimSpace(string(c.Value.Kind) + " " + cmp.Or(c.Value.Job.ID, history.Short(c.Value.ID), c.Value.Variable.Path))}})
		}
		var err error
		if seen += len(commands); len(commands) > 0 {
			err = r.Audit()
		} else if !r.activity(history.Forever).settled {
			_, err = r.trySettle(&inspected)
		}
		if err = cmp.Or(err, r.pause(nil)); err != nil {
			return err
		}
	}
	return nil
}
