// Package target defines where scenarios get their clusters, and makes local ones. Package remote has the others.
package target

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Options is what the user has chosen.
type Options struct {
	// Releases are versions and paths. ReleaseChosen is set unless they are just the default.
	Releases      []string
	ReleaseChosen bool
	UpgradeFrom   string
	Source        string
	FastTimers    bool
	// OwnTasks says that no task is a user's real program.
	OwnTasks bool
	// Keep leaves our files, jobs and volumes in place, and Disrupt allows harm to other people's work.
	Keep, Disrupt bool
	// Path makes a path of the user's absolute, and Resolve is [Target.Download] with a cache.
	Path    func(string) string
	Resolve func(name string) (release.Binary, error)
}

// Target is a source of clusters.
type Target interface {
	Kind() verdict.Target
	// Open checks the target. It returns the binaries to test, and what it has to tell the user.
	Open(ctx context.Context) (binaries []release.Binary, note string, err error)
	// Download returns the binary for a version or a path.
	Download(ctx context.Context, name string) (release.Binary, error)
	// Lacks returns what keeps a scenario from running, if anything does.
	Lacks(nomad release.Binary, needs cluster.Needs) string
	// RunsAlone reports whether no other scenario can run beside one with some needs.
	RunsAlone(needs cluster.Needs) bool
	// Plain returns the needs to admit a plain test with, and whether all such tests share one slot.
	Plain(asked cluster.Needs) (needs cluster.Needs, shared bool)
	// Admit waits until there is room for a scenario that takes about so long.
	Admit(ctx context.Context, nomad release.Binary, needs cluster.Needs, takes time.Duration) (Slot, error)
	// Close returns what it has to tell the user, such as what is left behind.
	Close() (note string, err error)
}

// Slot is one scenario's place on a target.
type Slot interface {
	// Prepare fills in what a history says of the cluster.
	Prepare(ctx context.Context, header *history.Header) error
	Cluster(journal *history.Journal, abort func(error)) (*cluster.Cluster, error)
	Fit() Fit
	// Interference returns how somebody else may have decided the outcome.
	Interference(ctx context.Context, log *history.Log) error
	// Release must be called once the cluster is closed, also after an error.
	// A slot that undoes what the steps did first calls awaitSteps, so that none comes after that.
	Release(awaitSteps func()) error
}

// Fit adapts a scenario, which is written for a local cluster, to the nodes that it gets.
type Fit interface {
	// Name makes the name of a job, a service or a volume unique, and Namespace is that of every job.
	Name(name string) string
	Namespace() string
	// Job returns the job to register. Its ID must come from Name already.
	Job(written *api.Job) (*api.Job, error)
	// Port returns what has taken the place of a static port. Any other stays as it is.
	Port(port int) int
	// SpareAddresses is how many more addresses than one a node has for its ports.
	SpareAddresses(nodeID string) int
	// Disturb must precede a change to a node's eligibility. Only those changes are undone; others are an operator's.
	Disturb(nodeID string)
	// These return why a scenario may not purge a job, or register or plan one, if it may not.
	PurgeHazard() string
	JobHazard(job *api.Job) string
}

// AsWritten is the fit that changes nothing.
type AsWritten struct{}

func (AsWritten) Name(name string) string                { return name }
func (AsWritten) Namespace() string                      { return api.DefaultNamespace }
func (AsWritten) Job(written *api.Job) (*api.Job, error) { return written, nil }
func (AsWritten) Port(port int) int                      { return port }
func (AsWritten) SpareAddresses(string) int              { return 0 }
func (AsWritten) Disturb(string)                         {}
func (AsWritten) PurgeHazard() string                    { return "" }
func (AsWritten) JobHazard(*api.Job) string              { return "" }
