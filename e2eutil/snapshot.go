package e2eutil

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Snapshot is the servers' state at one moment.
type Snapshot struct {
	c    *Cluster
	data []byte
}

// SaveSnapshot is "nomad operator snapshot save". It takes [Needs.Snapshots].
func (c *Cluster) SaveSnapshot() *Snapshot {
	c.require(c.steps.Needs.Snapshots, "Snapshots", "saves a snapshot")
	s := &Snapshot{c: c}
	c.change(func() error {
		body, err := c.API().Operator().Snapshot(new(api.QueryOptions).WithContext(c.steps.Context()))
		if err != nil {
			return err
		}
		defer body.Close()
		s.data, err = io.ReadAll(body)
		return err
	}, "save a snapshot")
	return s
}

// Restore is "nomad operator snapshot restore". It returns once the history has the restored state.
func (s *Snapshot) Restore() {
	ctx, leader, before := s.c.steps.Context(), s.c.Leader().agent, s.c.steps.Journal.Now()
	s.c.change(func() error {
		if _, err := leader.API.Operator().SnapshotRestore(bytes.NewReader(s.data), new(api.WriteOptions).WithContext(ctx)); err != nil {
			return err
		}
		return cluster.Poll(ctx, "the restore to take effect", func(context.Context) error {
			if ask(s.c, func(l *history.Log) bool { return l.ReplacedAt < before }) {
				return errors.New("the leader has not logged it")
			}
			return nil
		})
	}, "restore the snapshot")
}
