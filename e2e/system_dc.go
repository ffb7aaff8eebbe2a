package e2e

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// SystemDC is about where jobs run, above all system jobs.
var SystemDC = Family{Name: "SystemDC", Scenarios: []Scenario{
	systemHealthLost, removeDatacenter, wildcardDatacenter, canaryDatacenter, nodeJoins, nodePools, changedConstraint,
	ineligibleNode, systemResubmit, sysbatchOnce, sysbatchAfterGC,
}}

var removeDatacenter = Scenario{
	Name: "remove_datacenter", Core: true,
	Rule:  "A system job stops in a datacenter that is taken off its list, and runs on untouched in the others.",
	Needs: Needs{Datacenters: []string{"dc1", "dc2"}, HTTP: true},
	Run: func(t *T, c *Cluster) {
		a, b := c.Client(1), c.Client(2)
		job := c.Prepare("proxy")
		if t.Has(ServiceChecks) {
			job.Update(HTTPCheck("/"))
		} else {
			job.Update()
		}
		kept := job.AwaitRunning(1)[0]

		job.Update(Datacenters("dc1", "dc2"))
		c.Await(job.RunsOn(a, b), b.Listens(8080, true))
		dropped := job.On(b)

		job.Update(Datacenters("dc1"))
		t.Check("stops-outside").Eventually(dropped.Is("stop/complete"), dropped.HasNoProcess(), b.Listens(8080, false))
		c.Settle()
		t.Check("untouched-inside").Holds(kept.Undisturbed(), a.Listens(8080, true))
		must.Eq(t.Check("untouched-inside"), 1, kept.TaskStarts())
	},
}

// #16362
var wildcardDatacenter = Scenario{
	Name:  "wildcard_datacenter",
	Rule:  "A change that needs no restart is made in place, also in a job whose datacenters have a wildcard.",
	Needs: Needs{Features: []Feature{WildcardDCs}},
	Run: func(t *T, c *Cluster) {
		for _, job := range []*Job{c.Run("system", Datacenters("dc*")), c.Run("service", Datacenters("*"))} {
			alloc := job.AwaitRunning(1)[0]
			job.Update(KillTimeout(7 * time.Second))
			job.AwaitEvaluated()
			t.Check("in-place").Holds(alloc.IsAtVersion(1))
		}
	},
}

// #17652
var canaryDatacenter = Scenario{
	Name:  "canary_datacenter",
	Rule:  "During a canary, an old version's replacement uses the old version's datacenters.",
	Needs: Needs{Datacenters: []string{"dc1", "dc2"}},
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Canaries(1))
		old := job.AwaitDeployed()[0]
		job.Update(Datacenters("dc2"), Revision(1))
		job.AwaitCanaries(1)
		old.Exit(1)
		old.Await("failed")
		job.ForceReschedule()
		old.AwaitReplacement("running")
		t.Check("old-datacenter").Holds(job.RunsOn(c.Client(1), c.Client(2)), job.RunsVersion(0, 1))
	},
}

var nodeJoins = Scenario{
	Name:  "node_joins",
	Rule:  "A system job spreads to a node that joins its datacenter, and not to one that joins another.",
	Needs: Needs{Datacenters: []string{"dc1", "dc1", "dc2"}, LateClients: 2},
	Run: func(t *T, c *Cluster) {
		job := c.Run("system")
		first := job.AwaitRunning(1)[0]
		c.Client(2).Join()
		c.Client(3).Join()
		c.Settle()
		t.Check("follows-nodes").Holds(job.RunsOn(c.Client(1), c.Client(2)), first.Undisturbed())
	},
}

var nodePools = Scenario{
	Name:  "node_pools",
	Rule:  "A system job runs on the nodes of its pool and no others, also after its pool changes.",
	Needs: Needs{Clients: 2, Features: []Feature{NodePools}, Config: map[string]string{"c2": `client { node_pool = "edge" }`}},
	Run: func(t *T, c *Cluster) {
		job := c.Run("system")
		c.Settle()
		t.Check("own-pool").Holds(job.RunsOn(c.Client(1)))
		job.Update(Pool("edge"))
		t.Check("follows-pool").Eventually(job.RunsOn(c.Client(2)), job.Allocs()[0].HasNoProcess())
		job.Update(Pool("all"))
		t.Check("all-pools").Eventually(job.RunsOn(c.Client(1), c.Client(2)))
	},
}

var changedConstraint = Scenario{
	Name:  "changed_constraint",
	Rule:  "When its constraint changes, a system job leaves the nodes that no longer meet it, and comes to those that do.",
	Needs: Needs{Clients: 2},
	Run: func(t *T, c *Cluster) {
		job := c.Run("system", PinTo(c.Client(1)))
		old := job.AwaitRunning(1)[0]
		job.Update(PinTo(c.Client(2)))
		t.Check("follows-constraint").Eventually(job.RunsOn(c.Client(2)), old.HasNoProcess())
	},
}

var ineligibleNode = Scenario{
	Name:  "ineligible_node",
	Rule:  "An ineligible node keeps its system allocations, and gets new ones only once it is eligible again.",
	Needs: Needs{Clients: 2, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		early := c.Run("system", Named("early"))
		allocs := early.AwaitRunning(2)
		c.Client(2).SetEligible(false)
		early.Evaluate()
		late := c.Run("system", Named("late"))
		c.Settle()
		t.Check("keeps-its-own").Holds(Each(allocs, (*Alloc).Undisturbed)...)
		t.Check("gets-nothing-new").Holds(late.RunsOn(c.Client(1)))
		c.Client(2).SetEligible(true)
		t.Check("catches-up").Eventually(late.RunsOn(c.Client(1), c.Client(2)))
	},
}

// #12748, #13455, #25850
var systemResubmit = Scenario{
	Name:  "system_resubmit",
	Rule:  "Nodes that a constraint excludes are not placement failures of a system job.",
	Needs: Needs{Clients: 2},
	Run: func(t *T, c *Cluster) {
		job := c.Run("system", PinTo(c.Client(1)))
		job.AwaitRunning(1)
		job.Update()
		job.AwaitEvaluated()
		t.Check("no-placement-failure").Holds(job.PlacedAll())
	},
}

// #27382, #27497
var systemHealthLost = Scenario{
	Name:  "system_health_lost",
	Rule:  "A system job's deployment counts every healthy allocation, however busy the scheduler is.",
	Needs: Needs{Clients: 3, Disturbs: true, Features: []Feature{SystemDeployments}},
	Run: func(t *T, c *Cluster) {
		job := c.Prepare("system", Quiet(), Staggered(3, time.Second, 300*time.Millisecond), slowlyExcluding(c.Client(3)))
		// The bug is a race: a report of health has to arrive while an evaluation is under way.
		for round := range 3 {
			job.Update(Revision(round))
			job.EvaluateUntil(job.HasHealthy(uint64(round), 2))
			if !t.Check("all-counted").Eventually(job.IsDeployed()) {
				return
			}
		}
	},
}

// slowlyExcluding makes every evaluation slow. The scheduler retries the excluded node each time, and first has to
// compile long patterns that all nodes match.
func slowlyExcluding(node *Agent) Option {
	const name = "${node.unique.name}"
	return func(s Spec) {
		for i := range 10 {
			s.Constrain(api.NewConstraint(name, api.ConstraintRegex, fmt.Sprintf("(.?.?.?.?){%d}", 1000-i)))
		}
		s.Group().Constraints = []*api.Constraint{api.NewConstraint(name, "!=", node.Name)}
	}
}

var sysbatchOnce = Scenario{
	Name:  "sysbatch_once",
	Rule:  "A sysbatch job runs once on each node, and not again when it is evaluated.",
	Needs: Needs{Clients: 2, Features: []Feature{Sysbatch}},
	Run: func(t *T, c *Cluster) {
		job := c.Run("sysbatch", Finishes())
		t.Check("runs-everywhere").Eventually(job.Has(2, "complete"))
		job.Evaluate()
		c.Settle()
		t.Check("runs-once").Holds(job.HasPlaced(2))
		must.Eq(t.Check("runs-once"), 2, job.On(c.Client(1)).TaskStarts()+job.On(c.Client(2)).TaskStarts())
	},
}

// #17397
var sysbatchAfterGC = Scenario{
	Name:  "sysbatch_after_gc",
	Rule:  "A sysbatch task that has succeeded is not run on that client again, even after a garbage collection.",
	Needs: Needs{Clients: 2, Disturbs: true, Fills: true, Features: []Feature{Sysbatch}},
	Run: func(t *T, c *Cluster) {
		filler := c.Run("service", Named("filler"), PinTo(c.Client(2)), Memory(1500))
		filler.AwaitRunning(1)
		job := c.Run("sysbatch", Memory(1000), Finishes())
		c.Await(job.Has(1, "complete"), job.IsWaiting())
		c.Settle()
		c.CollectGarbage()
		c.Settle()

		filler.Stop()
		c.Settle()
		t.Check("runs-once").Holds(job.HasPlaced(2))
	},
}
