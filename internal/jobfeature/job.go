// Package jobfeature is the table of the things that a job can have, such as a port or a canary, and writes jobs that
// have them as HCL. The invariants must not use it: an oracle that is made from a generator's table shares its mistakes.
package jobfeature

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Job is a minimal job of some type, plus its features.
type Job struct {
	Name, Type string
	Features   Choices
	Edits      []Edit
	// Slot gives the job a static port and a dynamic host volume of its own. Jobs with the same slot compete for them.
	Slot int
}

// Choices has a choice for some features, by their names.
type Choices map[string]string

// With returns the job with a feature changed, or with an empty choice, taken away.
func (j Job) With(name, choice string) Job {
	j.Features = maps.Collect(maps.All(j.Features))
	if j.Features[name] = choice; choice == "" {
		delete(j.Features, name)
	}
	return j
}

// Variable is the path of the Nomad variable that the feature template reads. It must have the item colour.
func (j Job) Variable() string { return "nomad/jobs/" + j.Name }

// Volume is the name of the dynamic host volume that the feature dynamic_volume asks for.
func (j Job) Volume() string { return fmt.Sprint("data-", j.Slot) }

// Namespace is the one that the job is in.
func (j Job) Namespace() string { return cmp.Or(j.Features["namespace"], api.DefaultNamespace) }

// Group is the name of the group that has the job's features.
func (j Job) Group() string { return cmp.Or(j.Features["group"], "app") }

// AwaitsPromotion reports whether the job's updates wait for a user to promote their canaries.
func (j Job) AwaitsPromotion() bool {
	return cmp.Or(j.Features["canary"], j.Features["system_canary"]) == "manual"
}

// Launches reports whether the job runs nothing itself, and only launches others.
func (j Job) Launches() bool {
	return j.Features["periodic"] != "" || j.Features["parameterized"] != ""
}

// Setting is what a job is written for.
type Setting struct {
	Nomad release.Version
	// PreferC1 gives a job that does not say where it runs an affinity, which keeps placement the same from run to run.
	PreferC1 bool
	// Packed is for a job whose outcome is compared from run to run. With PreferC1, its second choice is c2.
	Packed bool
	// WritePID has the task leave its PID in /run/JOB.pid, where a step can find it.
	WritePID bool
}

// spec is a jobspec that is being written.
type spec struct {
	Job
	Setting
	job body
	plainGroup
	// script runs before the task's command.
	script  string
	command []string
}

// HCL writes the job, with its timers as short as Nomad allows.
func (j Job) HCL(setting Setting) []byte {
	file := hclwrite.NewEmptyFile()
	s := &spec{Job: j, Setting: setting, command: []string{"sleep", "3600"}}
	job := file.Body().AppendNewBlock("job", []string{j.Name})
	s.job = body{job.Body()}.set("type", j.Type).set("datacenters", []string{"dc1"})
	s.plainGroup = s.addGroup("app")
	if s.WritePID {
		s.script = "echo $$ >/run/" + j.Name + ".pid; "
	}
	for _, f := range All {
		if choice := j.Features[f.Name]; choice != "" {
			f.add(s, choice)
		}
	}
	if s.script != "" {
		s.command = []string{"sh", "-c", s.script + "exec " + sandbox.Busybox + " " + strings.Join(s.command, " ")}
	}
	s.task.block("config").set("args", s.command)
	for _, edit := range j.Edits {
		edit.apply(job)
	}
	s.job.sort()
	return hclwrite.Format(file.Bytes())
}

// plainGroup is a group with the blocks that features add to.
type plainGroup struct {
	group, task body
	// update and reschedule are not a part of the job if its type has no such block.
	update, reschedule body
}

func (s *spec) addGroup(name string) (g plainGroup) {
	isCounted := slices.Contains(counted, s.Type)
	g.group = s.job.add("group", name)
	g.group.add("restart").set("attempts", 0).set("mode", "fail")
	g.reschedule = g.group.addIf(isCounted, "reschedule").set("delay", "5s").set("delay_function", "constant").set("unlimited", true)
	if s.Packed {
		// If a build makes the job fail for ever, the cluster must still settle for the other jobs.
		g.reschedule.set("attempts", 2).set("interval", "1h").set("unlimited", false)
	} else if s.Type == api.JobTypeBatch {
		g.reschedule.set("attempts", 0)
	}
	g.update = g.group.addIf(s.Type == api.JobTypeService || s.Type == api.JobTypeSystem && s.Nomad.Has(release.SystemDeployments), "update").set("min_healthy_time", "100ms")
	g.group.addIf(s.Type == api.JobTypeService, "migrate").set("min_healthy_time", "100ms")
	g.group.addIf(s.PreferC1 && isCounted, "affinity").onNode("c1").set("weight", 100)
	g.group.addIf(s.PreferC1 && isCounted && s.Packed, "affinity").onNode("c2").set("weight", 10)
	g.task = s.addTask(g.group, wording.Either(s.group.Body == nil, MainTask, name))
	return g
}

// MainTask is the name of the task that has the job's features.
const MainTask = "main"

func (s *spec) addTask(group body, name string) body {
	task := group.add("task", name).set("driver", "raw_exec")
	task.add("config").set("command", sandbox.Busybox).set("args", []string{"sleep", "3600"})
	task.add("resources").set("memory", 100)
	task.addIf(s.Nomad.Has(release.DisabledLogs), "logs").set("disabled", true)
	return task
}
