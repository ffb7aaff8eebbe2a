package e2eutil

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Cluster is a scenario's cluster. Its methods, and those of what they return,
// end the scenario with the verdict error if they fail.
type Cluster struct {
	t     *T
	steps *step.Runner
	jobs  map[string]int // how many were named after each jobspec
	// blockedPorts has the ports that blockSpareAddresses has handled.
	blockedPorts []int
}

// API returns a client of a server that is in touch with the others, if there is one.
func (c *Cluster) API() *api.Client { return c.steps.Cluster.API() }

// Client returns the scenario's nth client, counting from 1. On a local cluster that is c1, c2...
func (c *Cluster) Client(n int) *Agent {
	if n < 1 || n > c.Clients() {
		c.t.Fatalf("the scenario's needs do not include client %d", n)
	}
	return c.agent(c.steps.Cluster.Clients[n-1].Name)
}

// Servers returns all the servers, which may be more than the scenario needs.
func (c *Cluster) Servers() []*Agent { return c.Agents()[:len(c.steps.Cluster.Servers)] }

// Clients is the number of clients.
func (c *Cluster) Clients() int { return len(c.steps.Cluster.Clients) }

// Agents returns the servers, then the clients.
func (c *Cluster) Agents() []*Agent {
	return mapSlice(c.steps.Cluster.Agents(), func(a *cluster.Agent) *Agent { return c.agent(a.Name) })
}

func (c *Cluster) agent(nameOrID string) *Agent {
	a := c.steps.Cluster.Agent(nameOrID)
	if a == nil {
		c.t.Fatalf("the scenario's needs do not include %s", nameOrID)
		return nil // Fatalf has ended the scenario
	}
	agent := &Agent{Name: a.Name, NodeID: history.Value(a.Node()).ID, c: c, agent: a}
	agent.faultSteps = fault.NewSteps(func(verb *fault.Verb) { agent.inject(verb, fault.Options{}) })
	return agent
}

// Leader waits until the servers have a leader, and returns it.
func (c *Cluster) Leader() *Agent {
	leader, err := c.steps.Cluster.AwaitLeader(c.steps.Context())
	c.steps.Must(err)
	return c.agent(leader.Name)
}

// Follower waits until the servers have a leader, and returns another of them.
func (c *Cluster) Follower() *Agent {
	follower, err := c.steps.Cluster.Follower(c.Leader().agent)
	c.steps.Must(err)
	return c.agent(follower.Name)
}

// Together starts some functions at once, and waits for them all, so that their steps race.
// Prepare their jobs first, and let only one of them update, revert or scale each job.
func (c *Cluster) Together(steps ...func()) { c.steps.Together(steps...) }

// Await waits for what the next step needs.
func (c *Cluster) Await(conditions ...Condition) {
	if c.t.wait(step.Timeouts.SetUp, conditions) {
		return
	}
	if missing := unmet(conditions); missing != "" {
		c.t.Fatalf("the cluster fell silent while we waited for %s", missing)
	}
}

// Allow gives a condition some time to come about, and goes on either way.
// Use it to give a bug that depends on a client's timer time to appear.
func (c *Cluster) Allow(timer time.Duration, condition Condition) {
	deadline := time.Now().Add(timer)
	c.t.wait(timer, []Condition{That(condition.want, func() (bool, string) {
		met, seen, _ := condition.look()
		return met || time.Now().After(deadline), seen
	})})
}

// Heartbeat is the longest that the servers take to miss a silent client.
func (c *Cluster) Heartbeat() time.Duration {
	return ask(c, func(l *history.Log) time.Duration { return l.Heartbeat })
}

// Settle waits until no work is pending, and has the invariants judge that moment. Waiting for room, a promotion, a
// cut-off node or a timer that is over a minute away counts as settled. Every scenario ends with one.
func (c *Cluster) Settle() { c.steps.Must(c.steps.Settle()) }

// CollectGarbage forces the servers' garbage collection.
func (c *Cluster) CollectGarbage() {
	c.disturb(func() error { return c.API().System().GarbageCollect() }, "force a garbage collection")
}

// AllowPreemption lets service jobs evict those of a lower priority.
func (c *Cluster) AllowPreemption() {
	c.require(c.steps.Needs.Scheduler, "Scheduler", "allows preemption")
	c.change(func() error {
		reply, _, err := c.API().Operator().SchedulerGetConfiguration(nil)
		if err != nil {
			return err
		}
		reply.SchedulerConfig.PreemptionConfig.ServiceSchedulerEnabled = true
		_, _, err = c.API().Operator().SchedulerSetConfiguration(reply.SchedulerConfig, nil)
		return err
	}, "allow service jobs to preempt")
}

// change takes a step through the API, and ends the scenario if it fails.
func (c *Cluster) change(action func() error, format string, args ...any) {
	c.steps.Must(c.steps.Do(step.Step{Text: fmt.Sprintf(format, args...), Act: action}))
}

// require fails a scenario that has not declared a need, on every target, since some use them to decide what is safe.
func (c *Cluster) require(declared bool, need, what string) {
	if !declared {
		c.t.Fatalf("the scenario %s, so its needs must include %s", what, need)
	}
}

// skipIfUnsafe ends the scenario as unsupported if there is a hazard: its next step could crash a user's agent.
func (c *Cluster) skipIfUnsafe(hazard string) {
	if hazard != "" {
		c.steps.Unsupported(verdict.TargetLacks, hazard)
	}
}

// disturb is change for a step that could affect other work on the cluster.
func (c *Cluster) disturb(action func() error, format string, args ...any) {
	c.require(c.steps.Needs.Disruptive(), "Disturbs", "is about to "+fmt.Sprintf(format, args...))
	c.change(action, format, args...)
}

func ask[R any](c *Cluster, question func(*history.Log) R) R {
	return history.Ask(c.steps.Journal, question)
}
