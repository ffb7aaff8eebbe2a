package combine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
)

// fieldScenarios has a job for each field of a jobspec, which changes that field and nothing else.
func fieldScenarios() (all []scenario) {
	jobs := map[string][]job{}
	for _, change := range jobfeature.FieldChanges() {
		j := job{Job: change.Before, changed: &change.After, needs: change.Needs, root: change.Root}
		// The name is also that of the job's service, which takes neither dots nor underscores.
		j.Name = strings.NewReplacer("group.task.", "task-", ".", "-", "_", "-").Replace(strings.ToLower(change.Path))
		j.Slot = len(jobs[change.Subject])
		jobs[change.Subject] = append(jobs[change.Subject], j)
	}
	for _, subject := range slices.Sorted(maps.Keys(jobs)) {
		all = append(all, scenario{
			name: "fields_of_" + subject, operation: operation{steps: changeFields}, jobs: listed(jobs[subject]...), tasks: len(jobs[subject]),
			rule: fmt.Sprintf("A running job takes a change to any one field of its %s settings, as its plan has foretold.", subject),
		})
	}
	return all
}

func changeFields(w *script) {
	w.each(w.start)
	w.each(func(j *job) {
		j.Job = *j.changed
		w.plan(j)
		w.start(j)
	})
	w.each(w.stop)
}
