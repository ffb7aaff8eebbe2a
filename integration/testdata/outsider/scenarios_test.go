package outsider

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// busy has a task running and a partition in force, and then waits for the test outside to look at it.
func busy(t *T, c *Cluster) {
	c.Run("service").AwaitRunning(1)
	c.Partition(c.Client(1))
	awaitLook(t)
}

func awaitLook(t *T) {
	must.NoError(t, os.WriteFile(os.Getenv("BUSY_FILE"), nil, 0o644))
	for {
		if _, err := os.Stat(os.Getenv("BUSY_FILE")); err != nil {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

var cutOff = Needs{Partitions: true, PatientServers: true}

func TestEnding(t *testing.T) {
	Run(t, Family{Name: "Ending", Scenarios: []Scenario{
		{Name: "passes", Needs: cutOff, Run: busy},
		{Name: "idles", Needs: Needs{Clients: 2}, Run: func(t *T, _ *Cluster) { awaitLook(t) }},
		{Name: "fails", Needs: cutOff, Run: func(t *T, c *Cluster) {
			busy(t, c)
			must.Eq(t.Check("arithmetic"), 1, 2)
		}},
		{Name: "crashes", Needs: cutOff, Run: func(t *T, c *Cluster) {
			busy(t, c)
			go panic("outside any recover")
			select {}
		}},
	}})
}

func TestWreck(t *testing.T) {
	Run(t, Family{Name: "Wreck", Scenarios: []Scenario{
		{Name: "everything", Needs: Needs{Clients: 2, Partitions: true, Restarts: true, PatientServers: true}, Run: func(t *T, c *Cluster) {
			c.Run("service", PinTo(c.Client(1)), Lingers()).AwaitRunning(1)
			c.Client(1).SetEligible(false)
			c.Partition(c.Client(1))
			c.Client(2).Pause()
			awaitLook(t)
		}},
	}})
}

// TestInterrupted gets Ctrl-C while the schedulers are at work on its jobs.
func TestInterrupted(t *testing.T) {
	slowToSchedule := func(s Spec) {
		for i := range 40 {
			s.Constrain(api.NewConstraint("${node.unique.name}", api.ConstraintRegex, fmt.Sprintf("(.?.?.?.?){%d}", 1000-i)))
		}
	}
	Run(t, Family{Name: "Interrupted", Scenarios: []Scenario{{Name: "in_flight", Run: func(t *T, c *Cluster) {
		template := c.Prepare("service", slowToSchedule)
		template.Update()
		job, _, err := c.API().Jobs().Info(template.ID, nil)
		must.NoError(t, err)
		for i := range 8 {
			job.ID = new(fmt.Sprint(template.ID, "-", i))
			_, _, err := c.API().Jobs().Register(job, nil)
			must.NoError(t, err)
		}
		must.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
		select {}
	}}}})
}

func TestNothingJudged(t *testing.T) {
	Run(t, Family{Name: "NothingJudged", Scenarios: []Scenario{{Name: "huge", Needs: Needs{Cores: 10000}, Run: func(*T, *Cluster) {}}}})
}

func TestVerdicts(t *testing.T) {
	Run(t, Family{Name: "Verdicts", Scenarios: []Scenario{
		{Name: "broken", Rule: "Pigs fly.", Needs: Needs{Partitions: true, PatientServers: true, Fills: true}, Run: func(t *T, c *Cluster) {
			job := c.Run("service", Env("API_TOKEN", "hunter2-is-secret"), Count(2), Memory(1500))
			c.Await(job.Runs(1))
			c.Await(job.Live()[0].Reported("ready"))
			first, second := c.Partition(c.Client(1)), c.Partition(c.Client(1), BothWays())
			first.Heal()
			second.Heal()
			t.Check("pigs-fly").Holds(job.Runs(2))
		}},
		{Name: "bad_step", Run: func(t *T, c *Cluster) { c.Run("service", Memory(-1)) }},
		{Name: "undeclared", Run: func(_ *T, c *Cluster) { c.Client(1).Drain() }},
		{Name: "panics", Run: func(*T, *Cluster) { panic("oops") }},
		{Name: "bad_agent", Needs: Needs{Config: map[string]string{"c1": "no_such_setting = 1"}}, Run: func(*T, *Cluster) {}},
		{Name: "needs_exec", Needs: Needs{Exec: true, Volumes: true}, Run: func(t *T, c *Cluster) { c.Run("mounts").AwaitRunning(1) }},
		{Name: "node_hangs", Needs: Needs{Datacenters: []string{"hangs"}, Partitions: true}, Run: func(t *T, c *Cluster) {
			must.NoError(t, syscall.Kill(agentIn(t, "hangs"), syscall.SIGSTOP))
			t.Check("never-blamed").Eventually(c.Client(1).Is("draining"))
		}},
	}})
}

// agentIn finds a client's process by its datacenter, behind the harness's back. The sandbox holds only our own.
func agentIn(t *T, datacenter string) int {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		command, _ := os.ReadFile(dir + "/cmdline")
		config, _ := os.ReadFile(dir + "/root/run/nomad/config/agent.hcl")
		if bytes.Contains(command, []byte("\x00agent\x00")) && bytes.Contains(config, fmt.Appendf(nil, "%q", datacenter)) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			return pid
		}
	}
	t.Fatalf("no agent in %s", datacenter)
	return 0
}
