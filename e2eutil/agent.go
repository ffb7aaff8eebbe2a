package e2eutil

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Agent is a server or a client, with its host.
//
// It also has a method for each fault that takes no options, and for its undoing, such as Stop, Kill,
// Start, Pause, Resume and Reboot. docs/faults.md lists them all, with what they need.
type Agent struct {
	faultSteps

	// Name is a client's node name too. On a local cluster it is s1.. or c1...
	Name string
	// NodeID is empty for a server.
	NodeID string

	c     *Cluster
	agent *cluster.Agent
}

// NodeState is what the servers say of a node.
type NodeState = history.Node

// State is what the servers last said of the client's node.
func (a *Agent) State() NodeState {
	return history.Value(ask(a.c, func(l *history.Log) *history.Node { return l.Nodes.Get(a.NodeID).Last() }))
}

func (a *Agent) is(want string, match func(*history.Node) bool) Condition {
	return a.condition("wrong-node-state", a.Name+" "+want, func() (bool, string) {
		node := a.State()
		return match(&node), node.String()
	})
}

func (a *Agent) condition(kind, want string, probe func() (bool, string)) Condition {
	return Condition{want: want, kind: kind, subject: history.Subject{Agent: a.Name}, probe: probe}
}

// Is says that the node has one of some statuses, such as "ready".
func (a *Agent) Is(statuses ...string) Condition {
	return a.is(fmt.Sprintf("to be %s", or(statuses)), func(n *history.Node) bool { return slices.Contains(statuses, n.Status) })
}

// Await waits until the node has one of some statuses.
func (a *Agent) Await(statuses ...string) { a.c.Await(a.Is(statuses...)) }

// IsEligible says that the node is eligible for new work, or that it is not.
func (a *Agent) IsEligible(eligible bool) Condition {
	return a.is(fmt.Sprint("to have the eligibility ", eligible), func(n *history.Node) bool { return n.Eligible() == eligible })
}

// HasVote says that the server is a voter in Raft.
func (a *Agent) HasVote() Condition {
	return a.condition("no-vote", a.Name+" to have a vote", func() (bool, string) {
		err := a.agent.HasVote(a.c.steps.Context())
		return err == nil, fmt.Sprint(err)
	})
}

// IsDraining says that a drain is under way.
func (a *Agent) IsDraining() Condition {
	return a.is("to be draining", func(n *history.Node) bool { return n.DrainStrategy != nil })
}

// IsDrained says that the node's latest drain is complete.
func (a *Agent) IsDrained() Condition {
	return a.is("to have finished draining", func(n *history.Node) bool {
		return n.DrainStrategy == nil && history.Value(n.LastDrain).Status == api.DrainStatusComplete
	})
}

// SetEligible lets new work go to the node, or not.
func (a *Agent) SetEligible(eligible bool) {
	a.c.disturb(func() error {
		a.c.steps.Fit.Disturb(a.NodeID)
		_, err := a.c.API().Nodes().ToggleEligibility(a.NodeID, eligible, nil)
		return err
	}, "mark %s %s", a.Name, wording.Either(eligible, "eligible", "ineligible"))
}

// DrainOption changes a drain, whose deadline is otherwise an hour away.
type DrainOption func(*api.DrainSpec)

// Deadline is when a drain stops all that is left.
func Deadline(d time.Duration) DrainOption { return func(s *api.DrainSpec) { s.Deadline = d } }

// Forced stops everything at once.
func Forced() DrainOption { return Deadline(-time.Second) }

// IgnoreSystem leaves system jobs running.
func IgnoreSystem() DrainOption { return func(s *api.DrainSpec) { s.IgnoreSystemJobs = true } }

// Drain begins a drain of the node.
func (a *Agent) Drain(options ...DrainOption) { a.c.Drain([]*Agent{a}, options...) }

// Drain begins to drain several nodes, with no gap between them.
func (c *Cluster) Drain(nodes []*Agent, options ...DrainOption) {
	spec := &api.DrainSpec{Deadline: time.Hour}
	for _, option := range options {
		option(spec)
	}
	how := "with a deadline of " + spec.Deadline.String()
	if spec.Deadline < 0 {
		how = "by force"
	}
	c.disturb(func() error {
		for _, node := range nodes {
			c.steps.Fit.Disturb(node.NodeID)
			if _, err := c.API().Nodes().UpdateDrain(node.NodeID, spec, false, nil); err != nil {
				return err
			}
		}
		return nil
	}, "drain %s %s", and(names(nodes)), how)
}

// CancelDrain ends a drain, and leaves the node eligible or not.
func (a *Agent) CancelDrain(eligible bool) {
	a.c.disturb(func() error {
		_, err := a.c.API().Nodes().UpdateDrain(a.NodeID, nil, eligible, nil)
		return err
	}, "cancel the drain of %s", a.Name)
}

// Listens says that a port of the host is open, or that it is closed.
func (a *Agent) Listens(port int, open bool) Condition {
	a.c.require(a.c.steps.Needs.HTTP, "HTTP", "probes a port")
	words := map[bool]string{true: "open", false: "closed"}
	port, h := a.c.steps.Fit.Port(port), a.agent.Host
	want := fmt.Sprintf("port %d of %s to be %s", port, a.Name, words[open])
	if h == nil {
		return Condition{want: want, unseen: "the hosts are out of reach, so no port was probed"}
	}
	return a.condition("port-"+words[!open], want, func() (bool, string) {
		err := h.Knock(h.IP(), port, 5*time.Second)
		if err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
			a.c.t.Fatalf("probing port %d of %s: %w", port, a.Name, err)
		}
		return err == nil == open, "it " + words[err == nil]
	})
}

func names(agents []*Agent) []string {
	return mapSlice(agents, func(a *Agent) string { return a.Name })
}

func and(words []string) string { return cmp.Or(strings.Join(words, " and "), "nothing") }
func or(words []string) string  { return strings.Join(words, " or ") }

// Prints says that the output of a shell command on the host matches a pattern. DATA_DIR, CONFIG_DIR and AGENT_PID are set for it.
func (a *Agent) Prints(pattern, command string) Condition {
	a.c.require(a.c.steps.Needs.Processes || a.c.steps.Needs.ControlsHosts(), "Processes", "runs a command on a host")
	want := regexp.MustCompile(pattern)
	return a.condition("no-match", fmt.Sprintf("%q on %s to print %q", command, a.Name, pattern), func() (bool, string) {
		output, err := a.agent.Shell(a.c.steps.Context(), "{ "+command+"\n} || true")
		a.c.steps.Must(err)
		return want.MatchString(output), strconv.Quote(a.c.steps.Text.ShortWords(output))
	})
}
