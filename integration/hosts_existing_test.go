//go:build linux

package integration

import (
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The stranger has what scenarios would take on a cluster of their own: the job's name, the
// service's name and the static port. Its priority invites eviction.
const strangerJob = `
job "service" {
  namespace = "team"
  priority  = 1
  group "theirs" {
    count = 2
    update { min_healthy_time = "100ms" }
    network {
      port "http" { static = 7234 }
    }
    service {
      name     = "web"
      port     = "http"
      provider = "nomad"
    }
    task "theirs" {
      driver = "raw_exec"
      config {
        command = "/bin/busybox"
        args    = ["sleep", "86400"]
      }
      env { PRIVATE = "none-of-our-business" }
      resources { memory = 600 }
    }
  }
}`

// leastRights is the policy that docs/targets.md gives.
const leastRights = `
namespace "team" { capabilities = ["list-jobs", "parse-job", "read-job", "submit-job", "read-fs", "alloc-lifecycle"] }
node { policy = "read" }
host_volume "aaa" { policy = "write" }
host_volume "bbb" { policy = "write" }
host_volume "e2e-*" { policy = "write" }`

func (p *provisioned) testStrangerIsUntouched(t *testing.T) {
	team := &api.WriteOptions{Namespace: "team"}
	_, err := p.client.Namespaces().Register(&api.Namespace{Name: "team"}, nil)
	must.NoError(t, err)
	_, err = p.client.ACLPolicies().Upsert(&api.ACLPolicy{Name: "e2e", Rules: leastRights}, nil)
	must.NoError(t, err)
	token, _, err := p.client.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{"e2e"}}, nil)
	must.NoError(t, err)
	job, err := p.client.Jobs().ParseHCL(strangerJob, true)
	must.NoError(t, err)
	_, _, err = p.client.Jobs().Register(job, team)
	must.NoError(t, err)
	t.Cleanup(func() {
		_, _, err := p.client.Jobs().Deregister("service", true, team)
		must.NoError(t, err)
		eventually(t, func() error {
			if tasks, err := p.on("c1", "pidof busybox || true"); err != nil || tasks != "" {
				return fmt.Errorf("still there: %s, %w", tasks, err)
			}
			return nil
		})
	})
	eventually(t, func() error {
		d, _, err := p.client.Jobs().LatestDeployment("service", &api.QueryOptions{Namespace: "team"})
		if err == nil && (d == nil || d.Status != api.DeploymentStatusSuccessful) {
			err = errors.New("the stranger's job is not deployed")
		}
		return err
	})

	// Any change to an allocation moves its index.
	stranger := func() (state []string) {
		allocs, _, err := p.client.Jobs().Allocations("service", true, &api.QueryOptions{Namespace: "team"})
		must.NoError(t, err)
		for _, a := range allocs {
			process, err := p.on(a.NodeName, "grep -lsz ^NOMAD_ALLOC_ID="+a.ID+" /proc/[0-9]*/environ")
			must.NoError(t, err)
			state = append(state, fmt.Sprint(a.ID, a.JobVersion, a.ClientStatus, a.ModifyIndex, process))
		}
		return state
	}
	meta := &api.NodeMetaApplyRequest{NodeID: p.nodes(t)["c1"].ID, Meta: map[string]*string{"vault": new("Zq81mm-Wq7rtz")}}
	_, err = p.client.Nodes().Meta().Apply(meta, nil)
	must.NoError(t, err)
	eventually(t, func() error {
		if node, _, err := p.client.Nodes().Info(meta.NodeID, nil); err != nil || node.Meta["vault"] == "" {
			return fmt.Errorf("the servers lack the node's meta: %w", err)
		}
		return nil
	})
	before, nodes := stranger(), p.nodes(t)
	must.Len(t, 2, before)

	r := p.existing(newRun(t, command, "run", "--run",
		"/(static_port|port_collision_reason|memory_held|pinned_job|drain_force|sysbatch_after_gc|add_and_revert|missing_volume|check_after_update|affinity_update|alloc_stop|scaling)$"),
		"NOMAD_NAMESPACE=team", "NOMAD_TOKEN="+token.SecretID)
	must.Zero(t, r.status())
	must.Eq(t, before, stranger())
	must.Eq(t, nodes, p.nodes(t))
	must.Eq(t, []string{"service"}, p.jobs(t))
	results := r.results()
	for name, want := range map[string]verdict.Verdict{
		"Overlap/static_port": verdict.Pass, "VolumeMount/add_and_revert": verdict.Pass, "Update/alloc_stop": verdict.Pass,
		"Overlap/memory_held": verdict.Unsupported, "Drain/drain_force": verdict.Unsupported, "Reconnect/pinned_job": verdict.Unsupported,
	} {
		must.Eq(t, want, results.Of(name)[0].Verdict, must.Sprint(name))
	}
	must.StrContains(t, fmt.Sprint(results.Of("Update/alloc_stop")[0].Unchecked), "replaced the hosts are out of reach")
	r.mustNotHold("none-of-our-business")
	r.mustNotHold(token.SecretID)
	r.mustNotHold("Zq81mm")

	// With leave to disrupt, a node that was ineligible stays so, and one that we make so does not.
	setEligible := func(eligible bool) {
		_, err := p.client.Nodes().ToggleEligibility(nodes["c2"].ID, eligible, nil)
		must.NoError(t, err)
	}
	setEligible(false)
	defer setEligible(true)
	r = p.existing(newRun(t, command, "run", "--allow-disruption", "--run", "/(memory_held|ineligible_node|dynamic_volume|single_writer)$"), "NOMAD_NAMESPACE=team")
	must.Zero(t, r.status())
	must.StrContains(t, r.output(), "c2 is ineligible")
	must.Eq(t, verdict.Pass, r.results().Of("Overlap/memory_held")[0].Verdict)
	must.Eq(t, api.NodeSchedulingIneligible, p.nodes(t)["c2"].SchedulingEligibility)
	volumes, _, err := p.client.HostVolumes().List(nil, &api.QueryOptions{Namespace: "team"})
	must.NoError(t, err)
	must.SliceEmpty(t, volumes)

	setEligible(true)
	r = p.existing(newRun(t, command, "run", "--allow-disruption", "--run", "/ineligible_node$"), "NOMAD_NAMESPACE=team")
	must.Zero(t, r.status())
	must.Eq(t, api.NodeSchedulingEligible, p.nodes(t)["c2"].SchedulingEligibility)
	must.Eq(t, before, stranger())
}

func (p *provisioned) testPlainTests(t *testing.T) {
	provisioned := newRun(t, outsiderTest, "-test.run", "Plain")
	provisioned.Env = append(provisioned.Env, "NOMAD_E2E_INVENTORY="+p.file)
	for _, r := range []*run{provisioned, p.existing(newRun(t, outsiderTest, "-test.run", "Plain"))} {
		before := len(p.jobs(t))
		must.Zero(t, r.status())
		// Such a test stops its jobs, and they are its own to purge.
		left := p.jobs(t)
		must.Greater(t, before, len(left))
		for _, id := range left {
			_, _, err := p.client.Jobs().Deregister(id, true, nil)
			must.NoError(t, err)
		}
	}
}
