package explore

import (
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Job is a plain job of some type, but for its settings.
type Job struct {
	Name, Type string
	Settings   Settings
}

// Settings has a choice for some of the names in the table below. job.hcl.tmpl gives them their meaning.
type Settings map[string]string

const (
	service  = api.JobTypeService
	batch    = api.JobTypeBatch
	system   = api.JobTypeSystem
	sysbatch = api.JobTypeSysbatch
)

// setting is a way in which a job can differ from a plain one.
type setting struct {
	name    string
	choices []string
	// types is empty for all of them.
	types []string
	// share of the new jobs have it.
	share float64
	// needs is what the release must have, if anything.
	needs *release.Feature
}

var (
	counted  = []string{service, batch}
	lasting  = []string{service, system}
	services = []string{service}
)

var settings = []setting{
	{name: "count", choices: []string{"2", "2", "3"}, types: counted, share: .5},
	{name: "placement", choices: []string{"distinct", "spread", "pinned"}, types: counted, share: .3},
	{name: "constraint", choices: []string{"c1", "c2"}, types: []string{system, sysbatch}, share: .1},
	{name: "datacenters", choices: []string{`"dc1", "dc2"`, `"dc2"`}, share: .15},
	{name: "priority", choices: []string{"20", "80"}, share: .15},
	{name: "memory", choices: []string{"1200", "700"}, share: .3},
	{name: "port", choices: []string{"static", "static", "dynamic"}, share: .3},
	{name: "service", choices: []string{"nomad"}, types: lasting, share: .15, needs: &release.Services},
	{name: "volume", choices: []string{"aaa"}, share: .05},
	{name: "dynamic_volume", choices: []string{"single-node-writer", "single-node-single-writer", "sticky"}, types: counted, share: .1, needs: &release.DynamicHostVolumes},
	{name: "disk", choices: []string{"sticky", "migrate"}, types: counted, share: .08},
	{name: "lost_after", choices: []string{"10m", "10m", "10m", "8s"}, share: .55, needs: &release.Disconnects},
	{name: "replace", choices: []string{"false"}, types: counted, share: .15, needs: &release.DisconnectBlock},
	{name: "reconcile", choices: []string{"keep_original", "keep_replacement", "longest_running"}, types: counted, share: .25, needs: &release.DisconnectBlock},
	{name: "stop_on_client_after", choices: []string{"4s"}, types: counted, share: .08},
	{name: "reschedule", choices: []string{"never", "once", "late"}, types: counted, share: .25},
	{name: "restart", choices: []string{"1"}, share: .12},
	{name: "canary", choices: []string{"manual", "manual", "auto"}, types: services, share: .35},
	{name: "system_canary", choices: []string{"manual", "auto"}, types: []string{system}, share: .25, needs: &release.SystemDeployments},
	{name: "max_parallel", choices: []string{"2"}, types: lasting, share: .2},
	{name: "auto_revert", choices: []string{"true"}, types: services, share: .15},
	{name: "min_healthy_time", choices: []string{"3s", "2m"}, types: lasting, share: .1},
	{name: "deadline", choices: []string{"short"}, types: services, share: .12},
	{name: "migrate", choices: []string{"3s", "2m"}, types: services, share: .15},
	{name: "shutdown_delay", choices: []string{"3s", "5m"}, share: .25},
	{name: "task", choices: []string{"fails", "fails elsewhere", "stubborn"}, share: .12},
	{name: "finishes", choices: []string{"true"}, types: []string{batch, sysbatch}, share: .45},
	{name: "sidecar", choices: []string{"true"}, share: .03},
	// These are of interest only as changes.
	{name: "env", choices: []string{"1", "2", "3"}},
	{name: "kill_timeout", choices: []string{"2s", "3s"}},
	{name: "weight", choices: []string{"90"}, types: counted},
	{name: "group", choices: []string{"renamed"}},
}

func (s setting) suits(jobType string, nomad release.Version) bool {
	return (s.types == nil || slices.Contains(s.types, jobType)) && (s.needs == nil || nomad.Has(*s.needs))
}

// with returns the job with a setting changed, or with an empty choice, taken away.
func (j Job) with(name, choice string) Job {
	j.Settings = maps.Collect(maps.All(j.Settings))
	if j.Settings[name] = choice; choice == "" {
		delete(j.Settings, name)
	}
	return j
}

//go:embed job.hcl.tmpl
var jobTemplateText string

var jobTemplate = template.Must(template.New("job").Option("missingkey=zero").Parse(jobTemplateText))

var (
	blankLines = regexp.MustCompile(`\n\s*\n`)
	emptyBlock = regexp.MustCompile(`\n *\w+ \{\n *\}`)
)

// hcl words the job for a release. A traceable task leaves its PID where a step can find it.
func (j Job) hcl(nomad release.Version, clients int, traceable bool) []byte {
	var text strings.Builder
	_ = jobTemplate.Execute(&text, struct { // a test runs it on every setting
		Job
		S                                         Settings
		Counted, Traceable, Choice                bool
		DisconnectBlock, QuietLogs, SystemUpdates bool
	}{
		j, j.Settings, slices.Contains(counted, j.Type), traceable, clients > 1,
		nomad.Has(release.DisconnectBlock), nomad.Has(release.DisabledLogs), nomad.Has(release.SystemDeployments),
	})
	return []byte(emptyBlock.ReplaceAllString(blankLines.ReplaceAllString(text.String(), "\n"), ""))
}
