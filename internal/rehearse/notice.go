package rehearse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// NoticeKind is what a release did with a jobspec.
type NoticeKind string

const (
	Dropped NoticeKind = "dropped"
	Refused NoticeKind = "refused"
	Warned  NoticeKind = "warning"
	// Added and NotAdded are about what a server puts into a job by itself, where that changes with the upgrade.
	Added    NoticeKind = "added"
	NotAdded NoticeKind = "no longer added"
	// NotChecked says that a part of the job needs what a local server lacks.
	NotChecked NoticeKind = "not checked"
)

// Notice is something that the release under test does to a job.
type Notice struct {
	Job   string     `json:"job"`
	Kind  NoticeKind `json:"kind"`
	Field string     `json:"field,omitempty"`
	Text  string     `json:"text"`
	// matters is the field's own name, if the job will work differently for it.
	matters string
}

const filesCheck = "fields-kept"

// judgeNotices makes a result of the notices that matter.
func (r *rehearsal) judgeNotices() error {
	checks := history.Checks{Made: []string{filesCheck}}
	for _, n := range r.report.Notices {
		if kind, _, _ := strings.Cut(n.matters, "["); kind != "" {
			checks.Broken = append(checks.Broken, history.Breach{Check: filesCheck, Kind: kind, Subject: history.Subject{Job: n.Job}, Message: "the job " + n.Job + ": " + n.Text})
		} else if n.Kind == NotChecked {
			checks.Unchecked = append(checks.Unchecked, history.Unchecked{Check: filesCheck, Reason: "the job " + n.Job + ": " + n.Text})
		}
	}
	return r.session.RecordChecks(r.session.Runs[0], runner.Case{Name: filesCase, Rule: "Nomad keeps each field of these jobs, and adds what it did before the upgrade.", Command: r.Command}, checks)
}

func (r *rehearsal) notice(j *job, n Notice) {
	n.Job = j.id()
	r.report.Notices = append(r.report.Notices, n)
}

// tell adds the notices for a submission. acrossUpgrade, if not nil, says what the upgrade does to a field.
func (r *rehearsal) tell(j *job, version release.Version, s *submission, acrossUpgrade func(jobspec.Field) string) {
	for _, field := range s.lost {
		how := "silently drops"
		if plain := strings.ReplaceAll(field.Name, "_", ""); strings.Contains(strings.ReplaceAll(strings.ToLower(strings.Join(s.warnings, " ")), "_", ""), plain) {
			how = "drops, with a warning,"
		}
		effect, fix := explainLoss(field)
		sentences := []string{fmt.Sprintf("Nomad %s %s %s.", version, how, field), effect}
		matters := field.Name
		if inDisconnectBlock(s.kept, field) {
			sentences[1], fix, matters = "The group's disconnect block has the setting too, and that is what counts.", "", ""
		} else if acrossUpgrade != nil {
			sentences = append(sentences, acrossUpgrade(field))
		}
		r.notice(j, Notice{Kind: Dropped, Field: field.String(), matters: matters, Text: wording.OneLine(strings.Join(append(sentences, fix), " "))})
	}
	for _, warning := range s.warnings {
		r.notice(j, Notice{Kind: Warned, Text: fmt.Sprintf("Nomad %s warns: %s", version, warning)})
	}
	if s.objection != nil {
		r.notice(j, Notice{Kind: NotChecked, Text: fmt.Sprintf("Here Nomad %s takes the job only without what needs Consul, Vault or Nomad Enterprise, so those fields were not checked. It says: %v", version, s.objection)})
	}
}

// successors has, for each deprecated field, a test of whether a disconnect block sets its replacement. From 1.10 on,
// servers read only the block.
var successors = map[string]func(api.DisconnectStrategy) bool{
	"max_client_disconnect":        func(d api.DisconnectStrategy) bool { return history.Value(d.LostAfter) > 0 },
	"stop_after_client_disconnect": func(d api.DisconnectStrategy) bool { return history.Value(d.StopOnClientAfter) > 0 },
	"prevent_reschedule_on_lost":   func(d api.DisconnectStrategy) bool { return d.Replace != nil && !*d.Replace },
}

func inDisconnectBlock(spec *api.Job, field jobspec.Field) bool {
	isSet := successors[field.Name]
	return isSet != nil && slices.ContainsFunc(history.Value(spec).TaskGroups, func(g *api.TaskGroup) bool {
		return field.Block == "group["+*g.Name+"]" && isSet(history.Value(g.Disconnect))
	})
}

// explainLoss returns the effect of losing a field and the fix, for the fields where those are known.
func explainLoss(field jobspec.Field) (effect, fix string) {
	span := ""
	if d, ok := field.Value.(time.Duration); ok {
		span = shortDuration(d)
	}
	switch {
	case field.Name == "max_client_disconnect":
		return fmt.Sprintf("The job has lost its disconnect window of %s: when a client misses its heartbeats, its allocations are lost at once, and are stopped when it returns.", span),
			fmt.Sprintf("Write instead: disconnect { lost_after = %q }", span)
	case field.Name == "stop_after_client_disconnect":
		return fmt.Sprintf("A client that is cut off no longer stops its tasks after %s, so they run on beside their replacements.", span),
			fmt.Sprintf("Write instead: disconnect { stop_on_client_after = %q }", span)
	case field.Name == "prevent_reschedule_on_lost":
		return "An allocation on a client that is cut off is now replaced, so two copies can run at once.",
			"Write instead: disconnect { replace = false }, with a lost_after"
	case field.Name == "policies" && strings.HasSuffix(field.Block, ".vault"):
		return "The task gets the policies of its Vault role, and not these.", "Write instead: role, in the vault block, naming a role that has them"
	}
	return "", ""
}

// shortDuration writes 1h as a jobspec would, and not as 1h0m0s.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
