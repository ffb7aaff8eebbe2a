package e2eutil

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// This file serves plain Go tests, in the style of Nomad's own suite.

// plainClusters holds the cluster of each test that has one, by the test's name.
var plainClusters sync.Map

type plainCluster = func() (*step.Runner, error)

// clusterOf returns the cluster of a test or of its nearest parent, if there is one.
func clusterOf(t *testing.T) (plainCluster, bool) {
	for name := t.Name(); name != "." && name != "/"; name = path.Dir(name) {
		if steps, ok := plainClusters.Load(name); ok {
			return steps.(plainCluster), true
		}
	}
	return nil, false
}

// NomadClient returns a client of a cluster with one server and two clients, or of the one that the run was pointed at.
// The first call in a test starts it, later calls and subtests share it, and it
// ends with the test. On a local cluster the invariants then judge all that the test did, and a violation that is no known
// defect fails it. If the test fails, its history and logs are kept.
func NomadClient(t *testing.T) *api.Client {
	t.Helper()
	s := currentSession(t)
	start, ok := clusterOf(t)
	if !ok {
		stored, _ := plainClusters.LoadOrStore(t.Name(), sync.OnceValues(func() (*step.Runner, error) {
			lentCluster.Store(true)
			return lend(t, s)
		}))
		start = stored.(plainCluster)
	}
	steps, err := start()
	if err != nil {
		t.Fatal("starting a cluster: ", err)
	}
	return steps.Cluster.API()
}

func lend(t *testing.T, s *runner.Session) (*step.Runner, error) {
	loan, err := s.Lend(runner.Case{Name: "Plain/" + t.Name(), Rule: "Nomad keeps its invariants during this test.", Needs: Needs{Clients: 2}})
	end := func() {
		if err := loan.End(t.Failed() || loan.Runner != nil && loan.Context().Err() != nil); err != nil {
			t.Error(err)
		}
	}
	if err == nil && !loan.Shared {
		stopObserving := loan.Observe()
		end = func() {
			stopObserving()
			if result := loan.Judge(t.Failed()); !t.Skipped() {
				tell(t, s, result)
			}
		}
	}
	t.Cleanup(func() {
		plainClusters.Delete(t.Name())
		if end(); t.Failed() && loan.Runner != nil {
			t.Log("The cluster's history and debug logs are in", loan.Dir)
		}
	})
	return loan.Runner, err
}

// Wait calls done until it returns true, and fails the test with its last error if that takes a minute.
func Wait(t *testing.T, done func() (bool, error)) {
	t.Helper()
	ended := t.Context()
	if session != nil {
		ended = session.Context()
	}
	if start, ok := clusterOf(t); ok {
		if steps, err := start(); err == nil {
			ended = steps.Context()
		}
	}
	err := cluster.PollFor(ended, time.Minute, "the condition", func(context.Context) error {
		met, err := done()
		if met {
			return nil
		}
		return cmp.Or(err, errors.New("it is not met"))
	})
	if err != nil {
		t.Fatal(err)
	}
}

// WaitForLeader waits until the cluster has a leader.
func WaitForLeader(t *testing.T, client *api.Client) {
	t.Helper()
	Wait(t, func() (bool, error) {
		leader, err := client.Status().Leader()
		return leader != "", cmp.Or(err, errors.New("there is no leader"))
	})
}

// WaitForNodesReady waits until at least so many nodes are ready.
func WaitForNodesReady(t *testing.T, client *api.Client, nodes int) {
	t.Helper()
	Wait(t, func() (bool, error) {
		listed, _, err := client.Nodes().List(nil)
		ready := slices.DeleteFunc(listed, func(n *api.NodeListStub) bool { return n.Status != api.NodeStatusReady })
		return err == nil && len(ready) >= nodes, cmp.Or(err, fmt.Errorf("%d of the %d nodes that are wanted are ready", len(ready), nodes))
	})
}

// WaitForJobStopped stops a job, and waits until all its allocations have ended on their clients.
func WaitForJobStopped(t *testing.T, client *api.Client, jobID string) {
	t.Helper()
	// Without a purge the allocations stay listed until they have really ended.
	if _, _, err := client.Jobs().Deregister(jobID, false, nil); err != nil {
		t.Fatalf("stopping %s: %v", jobID, err)
	}
	Wait(t, func() (bool, error) {
		allocs, _, err := client.Jobs().Allocations(jobID, true, nil)
		for _, a := range allocs {
			if state := (history.Alloc{ClientStatus: a.ClientStatus}); !state.Ended() {
				return false, fmt.Errorf("the allocation %s is %s/%s", a.ID, a.DesiredStatus, a.ClientStatus)
			}
		}
		return err == nil, err
	})
}

// Parse2 parses an HCL2 jobspec on the test's cluster, which it starts if need be.
func Parse2(t *testing.T, path string) (*api.Job, error) {
	t.Helper()
	if _, err := userfile.Read(path); err != nil {
		return nil, err
	}
	return jobspec.Parse(NomadClient(t), path, func(name string) ([]byte, error) {
		if name != path && !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		return userfile.Read(name)
	})
}

// DumpEvals describes a job's evaluations with their placement failures, oldest first, for a failure message.
func DumpEvals(client *api.Client, jobID string) string {
	var evals []*history.Eval
	if _, err := client.Raw().Query("/v1/job/"+url.PathEscape(jobID)+"/evaluations", &evals, nil); err != nil {
		return fmt.Sprintf("the evaluations of %s cannot be listed: %v", jobID, err)
	}
	slices.SortStableFunc(evals, func(a, b *history.Eval) int { return cmp.Compare(a.CreateTime, b.CreateTime) })
	lines := []string{fmt.Sprintf("%s has %d evaluations", jobID, len(evals))}
	for _, e := range evals {
		lines = append(lines, "  "+e.String())
	}
	return strings.Join(lines, "\n")
}

// ShortID returns eight random hex digits, for a job's name.
func ShortID() string {
	id := make([]byte, 4)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}
