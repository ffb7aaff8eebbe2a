// Package jobfeature is the table of the things that a job can have, such as a port or a canary, and writes jobs that
// have them as HCL. The invariants must not use it: an oracle that is made from a generator's table shares its mistakes.
package jobfeature

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Job is a minimal job of some type, plus its features.
type Job struct {
	Name, Type string
	Features   Choices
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

// Launches reports whether the job runs nothing itself, and only launches others.
func (j Job) Launches() bool {
	return j.Features["periodic"] != "" || j.Features["parameterized"] != ""
}

// Setting is what a job is written for.
type Setting struct {
	Nomad release.Version
	// PreferC1 gives a job that does not say where it runs an affinity, which keeps placement the same from run to run.
	PreferC1 bool
	// WritePID has the task leave its PID in /run/JOB.pid, where a step can find it.
	WritePID bool
}

// spec is a jobspec that is being written.
type spec struct {
	Job
	Setting
	job, group, task body
	// update and reschedule are not a part of the job if its type has no such block.
	update, reschedule body
	// script runs before the task's command.
	script  string
	command []string
}

// HCL writes the job, with its timers as short as Nomad allows.
func (j Job) HCL(setting Setting) []byte {
	file := hclwrite.NewEmptyFile()
	s := &spec{Job: j, Setting: setting, command: []string{"sleep", "3600"}}
	s.job = body{file.Body()}.add("job", j.Name).set("type", j.Type).set("datacenters", []string{"dc1"})
	s.group = s.job.add("group", "app")
	s.group.add("restart").set("attempts", 0).set("mode", "fail")
	s.reschedule = s.group.addIf(slices.Contains(counted, j.Type), "reschedule").set("delay", "5s").set("delay_function", "constant").set("unlimited", true)
	if j.Type == api.JobTypeBatch {
		s.reschedule.set("attempts", 0)
	}
	s.update = s.group.addIf(j.Type == api.JobTypeService || j.Type == api.JobTypeSystem && s.Nomad.Has(release.SystemDeployments), "update").set("min_healthy_time", "100ms")
	s.group.addIf(j.Type == api.JobTypeService, "migrate").set("min_healthy_time", "100ms")
	s.group.addIf(s.PreferC1 && slices.Contains(counted, j.Type), "affinity").onNode("c1").set("weight", 100)
	s.task = s.addTask("main")
	s.task.addIf(s.Nomad.Has(release.DisabledLogs), "logs").set("disabled", true)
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
	s.job.sort()
	return hclwrite.Format(file.Bytes())
}

func (s *spec) addTask(name string) body {
	task := s.group.add("task", name).set("driver", "raw_exec")
	task.add("config").set("command", sandbox.Busybox).set("args", []string{"sleep", "3600"})
	task.add("resources").set("memory", 100)
	return task
}

// Volume writes the dynamic host volume that the feature dynamic_volume asks for, on one node.
func Volume(node string) []byte {
	file := hclwrite.NewEmptyFile()
	volume := body{file.Body()}.set("type", "host").set("name", "data").set("plugin_id", "mkdir")
	volume.add("constraint").onNode(node)
	for _, mode := range []string{"single-node-writer", "single-node-single-writer"} {
		volume.add("capability").set("access_mode", mode).set("attachment_mode", "file-system")
	}
	return hclwrite.Format(file.Bytes())
}
