package cluster

import (
	"context"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// hasData reports whether the agent's Raft log, or its client's state, is in the data folder.
func (a *Agent) hasData(ctx context.Context) (bool, error) {
	const find = `for file in server/raft/raft.db server/raft/wal client/state.db; do [ ! -e "$DATA_DIR/$file" ] || echo "$file"; done`
	found, err := a.Host.Run(ctx, find, "DATA_DIR="+a.DataDir)
	return found != "", err
}

// LostData reports, once, that the data which the agent left when it ended is gone.
func (a *Agent) LostData(ctx context.Context) (bool, error) {
	if !a.hadData.Load() {
		return false, nil
	}
	has, err := a.hasData(ctx)
	a.hadData.Store(has)
	return !has && err == nil, err
}

// MayHoldState reports whether a server that was wiped may have got the cluster's state from the others since.
func (a *Agent) MayHoldState(ctx context.Context) bool {
	if a.Under(func(e history.Effects) bool { return e.AgentDown }) {
		return a.hadData.Load()
	}
	var peers []string
	return a.query(ctx, "/v1/status/peers?stale", &peers) != nil || len(peers) > 0
}

// UnmountTasks removes the mounts that Nomad has made on the host for any allocation in the history.
// It goes by their IDs, so that no mount of the host's own can be hit.
func (a *Agent) UnmountTasks(ctx context.Context) error {
	ids := history.Ask(a.Cluster.Journal, func(l *history.Log) (ids []string) {
		for _, s := range l.Allocs.All {
			if alloc := s.First(); alloc.NodeName == a.Name {
				ids = append(ids, alloc.ID)
			}
		}
		return ids
	})
	if len(ids) == 0 {
		return nil
	}
	if a.Cluster.Runtimes.CSI {
		ids = append(ids, a.DataDir+"/client/csi/") // a volume is staged for no one allocation
	}
	// Lazily, since a task that runs on may use them. One mount point can have several mounts, and mountinfo writes a space as \040.
	const unmount = `mounts() { cut -d ' ' -f 5 /proc/self/mountinfo | grep -F "$IDS" | sort -r; }
mounts | sed 's/\\/\\0/g' | while read -r path; do umount -l "$(printf %b "$path")"; done
! mounts | grep .`
	_, err := a.Host.Run(ctx, unmount, "IDS="+strings.Join(ids, "\n"))
	return err
}
