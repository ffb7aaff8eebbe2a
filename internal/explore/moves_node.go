package explore

import (
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/repro"
)

// The moves that initialPlan uses.
const (
	ineligibleMove = "make ineligible"
	fillMove       = "fill"
	volumeMove     = "create a volume"
	configureMove  = "configure"
)

var nodeMoves = []move{
	{name: "drain", weight: 5, offers: onClients(func(c *clientState) bool { return !c.draining }, "", "", "-deadline=2s", "-force", "-ignore-system"), apply: func(w *world, op Op) {
		client := w.client(op.Host)
		client.draining, client.ineligible = true, true
		w.cli(w.onNode(), strings.Fields("node drain -enable -yes -detach "+op.Choice+" $"+op.Host)...)
	}},
	// This also makes a node eligible whose drain is over.
	{name: "end a drain", weight: 3, undoes: true, offers: onClients(func(c *clientState) bool { return c.draining }), apply: func(w *world, op Op) {
		client := w.client(op.Host)
		client.draining, client.ineligible = false, false
		w.cli(w.onNode(), "node", "drain", "-disable", "-yes", "$"+op.Host)
	}},
	{name: ineligibleMove, weight: 1, offers: onClients(func(c *clientState) bool { return !c.ineligible }), apply: func(w *world, op Op) {
		w.client(op.Host).ineligible = true
		w.cli(w.onNode(), "node", "eligibility", "-disable", "$"+op.Host)
	}},
	{name: "make eligible", weight: 1.5, undoes: true, offers: onClients(func(c *clientState) bool { return c.ineligible && !c.draining }), apply: func(w *world, op Op) {
		w.client(op.Host).ineligible = false
		w.cli(w.onNode(), "node", "eligibility", "-enable", "$"+op.Host)
	}},
	{name: fillMove, weight: 1, offers: onClients(func(c *clientState) bool { return !c.full }), apply: func(w *world, op Op) {
		w.client(op.Host).full = true
		datacenter := w.plan.Cluster.Clients[slices.Index(w.clients, w.client(op.Host))]
		// It leaves no room for the smallest of the other jobs, waits for a node that has less than that free, and has no
		// deployment.
		filler := Job{Name: "fill-" + op.Host, Type: service, Features: jobfeature.Choices{"constraint": op.Host, "datacenters": datacenter, "memory": "1950", "max_parallel": "0"}}
		w.cli(repro.Succeeds, "job", "run", "-detach", w.attach(filler.Name+".hcl", filler.HCL(jobfeature.Setting{Nomad: w.nomad})))
	}},
	{name: "make room", weight: 1.5, undoes: true, offers: onClients(func(c *clientState) bool { return c.full }), apply: func(w *world, op Op) {
		w.client(op.Host).full = false
		w.cli(repro.Succeeds, "job", "stop", "-detach", "fill-"+op.Host)
	}},
	{name: volumeMove, weight: 2, offers: volumes, apply: func(w *world, op Op) {
		w.client(op.Host).hasVolume = true
		w.cli(repro.Either, "volume", "create", "-detach", w.attach("volume-"+op.Host+".hcl", jobfeature.VolumeHCL(Job{}.Volume(), op.Host, jobfeature.VolumeModes)))
	}},
	// A client's configuration is a file that it starts with, so only a plan's first op can give it one.
	{name: configureMove, offers: func(w *world) []Op {
		return onClients(func(c *clientState) bool { return len(w.steps) == 0 && !c.configured }, clientSettings(w.nomad)...)(w)
	}, apply: func(w *world, op Op) {
		w.client(op.Host).configured = true
		w.attach("agent/"+op.Host+".hcl", jobfeature.NodeHCL(op.Choice))
	}},
	{name: "apply meta", weight: 1.5, offers: func(w *world) []Op {
		return onClients(func(c *clientState) bool { return w.nomad.Has(release.NodeMeta) && c.faultFree() }, "rack=a", "rack=b", "-unset=rack")(w)
	}, apply: func(w *world, op Op) {
		w.cli(repro.Either, "node", "meta", "apply", "-node-id", "$"+op.Host, op.Choice)
	}},
	{name: "spread the load", weight: .5, offers: when(func(w *world) bool { return !w.spreading && w.nomad.Has(release.SchedulerCommand) }), apply: func(w *world, _ Op) {
		w.spreading = true
		w.cli(repro.Succeeds, "operator", "scheduler", "set-config", "-scheduler-algorithm=spread")
	}},
	{name: "allow preemption", weight: 2, offers: when(mayPreempt), apply: func(w *world, _ Op) {
		w.preempting = true
		w.cli(repro.Succeeds, "operator", "scheduler", "set-config", "-preempt-service-scheduler=true", "-preempt-batch-scheduler=true")
	}},
}

// clientSettings names the settings that the explorer tries on a release.
func clientSettings(nomad release.Version) (names []string) {
	for _, setting := range jobfeature.NodeSettings {
		if setting.Explored && setting.OfferedBy(nomad) {
			names = append(names, setting.Name)
		}
	}
	return names
}

// onNode is how a command on a node must end. One that was down may have been collected.
func (w *world) onNode() repro.Outcome {
	if w.collected {
		return repro.Either
	}
	return repro.Succeeds
}

func (w *world) anyHas(feature string) bool {
	return slices.ContainsFunc(w.jobs, func(j *jobState) bool { return j.Features[feature] != "" })
}

func mayPreempt(w *world) bool {
	return !w.preempting && w.anyHas("priority") && w.nomad.Has(release.SchedulerCommand)
}

func volumes(w *world) []Op {
	return onClients(func(c *clientState) bool { return w.anyHas("dynamic_volume") && !c.hasVolume && c.faultFree() })(w)
}
