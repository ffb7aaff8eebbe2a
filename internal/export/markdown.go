package export

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

//go:embed setup.sh
var setUp string

// maxViolations keeps a report short. The later ones tend to follow from the first.
const maxViolations = 5

// markdown has the sections of Nomad's own form for a bug report.
func (r *run) markdown() string {
	parts := []string{"# " + report.MarkdownText(cmp.Or(r.script.Description(), repro.Name(r.script.Path)))}
	add := func(texts ...string) { parts = append(parts, texts...) }
	add("## Nomad version", report.MarkdownText(fmt.Sprintf("Nomad %s on Linux (sha256 %s).", r.nomad.Version, r.nomad.SHA256)))
	add("## Expected result", r.expected())
	add("## Actual result", r.actual(), fenced("text", report.FinalState(r.log)))
	add("## Reproduction steps", r.prerequisites(), fenced("sh", "sudo env PATH=\"$PATH\" unshare --net --mount --pid --fork --mount-proc bash"))
	add("In that shell, start the cluster:", fenced("bash", r.startCluster()), "Then:", fenced("bash", r.script.Shell(r.log)+r.lastLook()))
	add("Each agent logs to `" + root + "/HOST/agent.log`. Leaving the shell ends the agents and their tasks.")
	if files := r.script.CommandFiles(); len(files) > 0 {
		add("## Job files", listing(files))
	}
	add("## Agent configuration", "The agents that are not shown differ only in their name, address and datacenter.", listing(r.distinctConfig()))
	return strings.Join(parts, "\n\n") + "\n"
}

func (r *run) expected() string {
	var lines []string
	for _, v := range r.result.Violations[:min(len(r.result.Violations), maxViolations)] {
		line := "- Each command's output is as the comment beside it says."
		if i := slices.IndexFunc(invariant.All(), func(i invariant.Invariant) bool { return i.Check == v.Check }); i >= 0 {
			line = fmt.Sprintf("- %s See <%s>.", report.MarkdownText(v.Rule), invariant.All()[i].URL())
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "The steps below break none of Nomad's promises.")
}

var linePrefix = regexp.MustCompile(`^line \d+: `)

func (r *run) actual() string {
	if !r.result.Broke() {
		return "**The bug did not show in this run.** It ended like this:"
	}
	text := ""
	for _, v := range r.result.Violations[:min(len(r.result.Violations), maxViolations)] {
		text += fmt.Sprintf("At %s: %s\n", history.Seconds(v.At), linePrefix.ReplaceAllString(v.Message, ""))
	}
	return fenced("text", text) + "\n\nThe run ended like this. Each line begins with the time at which its object appeared."
}

func (r *run) prerequisites() string {
	programs := []string{"`nomad`", "`ip`", "`iptables`"}
	for _, name := range r.otherReleases() {
		programs = append(programs, report.MarkdownText(fmt.Sprintf("Nomad %s as %s", name, repro.ProgramFor(name))))
	}
	text := fmt.Sprintf("You need Linux, a static `/bin/busybox`, and on `PATH`: %s. The files at the end are in this report's folder. ", strings.Join(programs, ", "))
	has := r.script.Needs()
	for _, runtime := range []struct {
		needed bool
		what   string
	}{
		{has.Docker, "a Docker engine of its own, with the images `busybox:1` and, for a pause container, `pause:1`"},
		{has.Bridge, "the CNI plugins, at the `cni_path` of its configuration"},
		{has.CSI, "a CSI plugin with the ID `" + history.StoragePlugin + "`, which has a controller and stages its volumes"},
	} {
		if runtime.needed {
			text += "**Each client also needs " + runtime.what + ". These steps do not set that up.** "
		}
	}
	return text + "Go there, and open a shell that has a network of its own, so that your machine's stays as it is:"
}

// otherReleases returns those that an agent runs at some time, apart from the one under test.
func (r *run) otherReleases() []string {
	names := r.script.Releases()
	for _, a := range r.agents {
		if a.version != r.nomad.Version {
			names = append(names, string(a.version))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *run) startCluster() string {
	var addresses, servers, starts []string
	for _, a := range r.agents {
		addresses = append(addresses, fmt.Sprintf("[%s]=%s", a.name, a.address))
		starts = append(starts, "start "+a.name+wording.Either(a.version == r.nomad.Version, "", " "+repro.ProgramFor(string(a.version))))
		if a.server {
			servers = append(servers, a.name)
		}
	}
	_, script, _ := strings.Cut(setUp, "\n") // the first line is for the linter
	text := fmt.Sprintf("declare -A ADDRESSES=(%s)\nSERVERS=(%s) GATEWAY=%s\n%s\n%s\nchoose_server\n",
		strings.Join(addresses, " "), strings.Join(servers, " "), r.gateway, script, strings.Join(starts, "; "))
	if r.script.Needs().ACL {
		text += "export NOMAD_TOKEN=$(nomad acl bootstrap | awk '/^Secret ID/ {print $4}')\n"
	}
	return text + fmt.Sprintf("until [ \"$(nomad node status | grep -c ' ready$')\" = %d ]; do sleep 1; done\n", len(r.agents)-len(servers))
}

// lastLook returns the commands that show what the violations are about.
func (r *run) lastLook() string {
	commands := map[string]bool{"nomad node status": true}
	for _, v := range r.result.Violations {
		if v.Job != "" {
			commands["nomad job status -evals -all-allocs -namespace "+wording.Quote(cmp.Or(v.Namespace, "default"))+" "+wording.Quote(v.Job)] = true
		}
		if v.Function != "" {
			commands["grep -i -A 20 panic $ROOT/"+v.Agent+"/agent.log"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(commands)), "\n")
}

// distinctConfig returns the first server's and the first client's files, and each file that the repro file adds.
func (r *run) distinctConfig() (files []txtar.File) {
	for i, a := range r.agents {
		if i == 0 || a.server != r.agents[i-1].server {
			files = append(files, a.config...)
		} else if len(a.config) > 1 {
			files = append(files, a.config[1:]...)
		}
	}
	return files
}

func listing(files []txtar.File) string {
	var parts []string
	for _, file := range files {
		parts = append(parts, report.MarkdownText(file.Name)+":", fenced(wording.Either(filepath.Ext(file.Name) == ".json", "json", "hcl"), string(file.Data)))
	}
	return strings.Join(parts, "\n\n")
}

// fenced returns a block of code that nothing in the text can close.
func fenced(language, text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + language + "\n" + strings.TrimRight(report.Printable(text), "\n") + "\n" + fence
}
