package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// maxUnconfirmed limits the differences that a terminal lists. Most of them are chance.
const maxUnconfirmed = 30

func comparisonHeadline(c verdict.Comparison) string {
	return fmt.Sprintf("%s: from %s to %s, %s, %d unconfirmed and %d accepted, in %s of %s",
		[...]string{"THE SAME", "CHANGED", "UNDECIDED"}[c.ExitStatus()], c.Old.Label(), c.New.Label(),
		wording.Count(len(c.Confirmed()), "confirmed change"), len(c.Unconfirmed()), len(c.Accepted), wording.Count(c.Facts, "fact"), wording.Count(c.Scenarios, "scenario"))
}

// ComparisonText lists what changed, for a terminal.
func ComparisonText(c verdict.Comparison) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	line("%s", comparisonHeadline(c))
	list := func(title string, changes []compare.Change, most int) {
		if len(changes) > 0 {
			line("\n%s (%d); - is what %s has less of, and + more", title, len(changes), c.New.Label())
		}
		for _, change := range changes[:min(most, len(changes))] {
			line("  %s, in %s", change.Subject(), wording.Count(len(change.Scenarios()), "scenario"))
			for _, value := range compare.FirstFew(change.Was) {
				line("    - %.200s", value)
			}
			for _, value := range compare.FirstFew(change.Now) {
				line("    + %.200s", value)
			}
			if len(change.Effects) > 0 {
				line("    with %s", clip(effects(change), 300))
			}
			line("    as in %.200s", example(change))
			for _, defect := range defectsBehind(c, change) {
				line("    %s", clip(defect, 300))
			}
		}
		if len(changes) > most {
			line("  and %d more", len(changes)-most)
		}
	}
	list("Changed", c.Confirmed(), len(c.Changes))
	list("Unconfirmed", c.Unconfirmed(), maxUnconfirmed)
	for _, accepted := range c.Accepted {
		line("Accepted: %.200s: %s", accepted.Change, accepted.Entry.Note)
	}
	left := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Incomparable)) {
		left[c.Incomparable[name]] = append(left[c.Incomparable[name]], name)
	}
	if len(c.Missing) > 0 {
		left["the baseline has no outcome of the same jobs, target and timers"] = c.Missing
	}
	for _, reason := range slices.Sorted(maps.Keys(left)) {
		line("Not compared, since %s: %s", reason, clip(strings.Join(left[reason], ", "), 300))
	}
	if command := settleCommand(c); command != "" {
		line("\nTo settle what is open:\n%s", command)
	}
	return Printable(text.String())
}

func example(change compare.Change) string {
	d := change.Differences[0]
	return fmt.Sprintf("%s, after %q", strings.Join(strings.Fields(d.Scenario+" "+d.Job+" "+d.Part), " "), d.New.After)
}

// effects gives the values of a change's first few effects, which say the most, and only names the others.
func effects(change compare.Change) string {
	const spelledOut = 3
	var parts []string
	for i, effect := range change.Effects {
		var values []string
		for _, value := range effect.Was {
			values = append(values, "-"+value)
		}
		for _, value := range effect.Now {
			values = append(values, "+"+value)
		}
		parts = append(parts, effect.Aspect+wording.Either(i < spelledOut, " ("+clip(strings.Join(values, "; "), 70)+")", ""))
	}
	return strings.Join(parts, ", ")
}

// defectsBehind names, for each binary, a known defect that only it shows in the job of a change's example, and of several
// the nearest in time. Most changes between releases are fixes, but the new one may have another defect in the old one's place.
func defectsBehind(c verdict.Comparison, change compare.Change) []string {
	d := change.Differences[0]
	defectsOf := func(run *verdict.Run) (found []verdict.Violation) {
		for _, result := range run.Of(d.Scenario) {
			for _, v := range result.Violations {
				// A packed scenario's defect may be that of any other job.
				if v.Known != nil && (result.Family() != verdict.GeneratedFamily || d.IsAbout(history.JobKey{Namespace: v.Namespace, ID: v.Job})) {
					found = append(found, v)
				}
			}
		}
		return found
	}
	onlyIn := func(run, other *verdict.Run, at history.Time) string {
		others := defectsOf(other)
		own := slices.DeleteFunc(defectsOf(run), func(v verdict.Violation) bool {
			return slices.ContainsFunc(others, func(o verdict.Violation) bool { return *o.Known == *v.Known })
		})
		if len(own) == 0 {
			return ""
		}
		nearest := slices.MinFunc(own, func(a, b verdict.Violation) int { return cmp.Compare((a.At - at).Abs(), (b.At - at).Abs()) })
		return fmt.Sprintf("where only %s shows a known defect: %s", run.Label(), *nearest.Known)
	}
	return slices.DeleteFunc([]string{onlyIn(c.New, c.Old, d.New.At), onlyIn(c.Old, c.New, d.Old.At)}, func(text string) bool { return text == "" })
}

// nextSteps says how to accept each confirmed change, and how to settle the rest. block marks text that is to be copied.
func nextSteps(c verdict.Comparison, block func(string) string) (text string) {
	if confirmed := c.Confirmed(); len(confirmed) > 0 {
		entries := "defects:\n"
		for _, change := range confirmed {
			entries += acceptEntry(change)
		}
		text += "\nEach of these entries accepts one change. Put those that are intended in the file that you give with --known:\n\n" + block(entries)
	}
	if command := settleCommand(c); command != "" {
		differences := ""
		for _, change := range c.Unconfirmed()[:min(maxReasons, len(c.Unconfirmed()))] {
			differences += clip(change.String(), 240) + "\n"
		}
		if differences != "" {
			text += "\nThese are among the differences that have had too few repeats; nomad-e2e compare lists them:\n\n" + block(differences)
		}
		text += "\nTo settle what is open, run this, and then the gate again:\n\n" + block(command+"\n")
	}
	return text
}

// acceptEntry writes an entry of a known-defects file. YAML reads the escapes of a Go string.
func acceptEntry(change compare.Change) string {
	list := func(before, key string, values []string, after string) string {
		var quoted []string
		for _, value := range values {
			quoted = append(quoted, strconv.Quote(value))
		}
		return wording.Either(quoted == nil, "", before+key+": ["+strings.Join(quoted, ", ")+"]"+after)
	}
	entry := "  - change: " + change.Aspect + "\n" + list("    ", "was", change.Was, "\n") + list("    ", "now", change.Now, "\n") + list("    ", "scenario", change.Scenarios(), "\n")
	// One allocation more or less is too common a difference to be accepted for a whole packed cluster.
	if change.JobType != "" {
		entry += list("    ", "jobs", change.Jobs(), "\n")
	}
	entry += "    reason: This change is intended.\n" + wording.Either(change.Effects == nil, "", "    effects:\n")
	for _, effect := range change.Effects {
		entry += "      - {change: " + effect.Aspect + list(", ", "was", effect.Was, "") + list(", ", "now", effect.Now, "") + "}\n"
	}
	return entry
}

// settleCommand repeats the open scenarios into a new folder inside the candidate's, where they count together with it.
func settleCommand(c verdict.Comparison) string {
	var names []string
	profile := ""
	for _, name := range c.Open() {
		if names = append(names, regexp.QuoteMeta(name)); strings.HasPrefix(name, verdict.GeneratedFamily+"/") {
			profile = " --profile release"
		}
	}
	if len(names) == 0 {
		return ""
	}
	out := filepath.Join(c.New.Dir, "repeats")
	for n := 2; exists(out); n++ {
		out = filepath.Join(c.New.Dir, fmt.Sprint("repeats-", n))
	}
	return fmt.Sprintf("nomad-e2e run --nomad %s --baseline %s --out %s --timers %s%s --run %s", wording.Quote(cmp.Or(c.New.Nomad.Path, string(c.New.Nomad.Version))),
		wording.Quote(c.Old.Folder()), wording.Quote(out), wording.Quote(cmp.Or(c.New.Timers, "fast")), profile, wording.Quote("^("+strings.Join(names, "|")+")$"))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ComparisonJSON is a comparison for programs. docs/compare.md describes it.
func ComparisonJSON(c verdict.Comparison) ([]byte, error) {
	type place struct {
		Scenario string       `json:"scenario"`
		Job      string       `json:"job,omitempty"`
		Part     string       `json:"part,omitempty"`
		After    string       `json:"after"`
		At       history.Time `json:"at"`
		Change   string       `json:"change"`
		Value    string       `json:"value"`
		Old      int          `json:"old"`
		New      int          `json:"new"`
		Runs     int          `json:"runs"`
	}
	type shifts struct {
		Aspect string   `json:"change"`
		Was    []string `json:"was,omitempty"`
		Now    []string `json:"now,omitempty"`
	}
	type change struct {
		shifts
		Effects   []shifts `json:"effects,omitempty"`
		Confirmed bool     `json:"confirmed"`
		Accepted  string   `json:"accepted,omitempty"`
		Scenarios []string `json:"scenarios"`
		Places    []place  `json:"places"`
	}
	changes := []change{}
	add := func(one compare.Change, accepted string) {
		var places []place
		for _, d := range slices.Concat(one.Differences, one.Following) {
			places = append(places, place{d.Scenario, d.Job, d.Part, d.New.After, d.New.At, d.Aspect, d.Value, d.Old.Count, d.New.Count, d.Runs})
		}
		var following []shifts
		for _, effect := range one.Effects {
			following = append(following, shifts(effect))
		}
		changes = append(changes, change{shifts(one.Shifts), following, one.Confirmed, accepted, one.Scenarios(), places})
	}
	for _, one := range c.Changes {
		add(one, "")
	}
	for _, one := range c.Accepted {
		add(one.Change, one.Entry.Reason)
	}
	return json.MarshalIndent(struct {
		Format       int               `json:"format"`
		Answer       string            `json:"answer"`
		Old          release.Binary    `json:"old"`
		New          release.Binary    `json:"new"`
		Scenarios    int               `json:"scenarios"`
		Facts        int               `json:"facts"`
		Changes      []change          `json:"changes"`
		Missing      []string          `json:"missing,omitempty"`
		Incomparable map[string]string `json:"incomparable,omitempty"`
		Settle       string            `json:"settle,omitempty"`
	}{1, [...]string{"same", "changed", "undecided"}[c.ExitStatus()], c.Old.Nomad, c.New.Nomad, c.Scenarios, c.Facts, changes, c.Missing, c.Incomparable, settleCommand(c)}, "", "  ")
}
