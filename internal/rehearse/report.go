package rehearse

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// The names of the report, beside results.json.
const (
	JSONName     = "rehearsal.json"
	MarkdownName = "rehearsal.md"
)

// Report is a rehearsal's output besides its verdicts. docs/rehearse.md describes it.
type Report struct {
	Format      int             `json:"format"`
	Nomad       release.Version `json:"nomad"`
	UpgradeFrom release.Version `json:"upgrade_from,omitempty"`
	Jobs        []Job           `json:"jobs"`
	Clients     []Client        `json:"clients"`
	Phases      []Phase         `json:"faults"`
	Notices     []Notice        `json:"notices"`
	// These are about the same faults on the release that the upgrade starts from.
	PhasesBefore []Phase  `json:"faults_before_upgrade,omitempty"`
	Changes      []Change `json:"changes,omitempty"`
	NotCompared  []string `json:"not_compared,omitempty"`
}

// Job lists how the rehearsed job differs from its jobspec.
type Job struct {
	ID      string   `json:"id"`
	File    string   `json:"file"`
	Dropped []string `json:"stand_ins_dropped,omitempty"`
	Adapted []string `json:"adapted,omitempty"`
}

// section is a part of the report, for the terminal and for Markdown alike.
type section struct {
	title string
	// table begins with its headings.
	table [][]string
	list  []string
}

func (r Report) setupSections() (sections []section) {
	for _, job := range r.Jobs {
		sections = append(sections, section{title: fmt.Sprintf("Stand-ins run the tasks of %s (%s), and drop", job.ID, job.File), list: job.Dropped})
		if len(job.Adapted) > 0 {
			sections = append(sections, section{title: "To fit " + job.ID + " on local hosts", list: job.Adapted})
		}
	}
	var clients section
	for _, c := range r.Clients {
		clients.title = fmt.Sprintf("Clients, with %d MHz and %d MB each", c.CPU, c.MemoryMB)
		line := c.Name + " in " + c.Datacenter
		add := func(kind string, values ...string) {
			for _, value := range values {
				if value != "" {
					line += ", " + kind + value
				}
			}
		}
		add("pool ", c.Pool)
		add("class ", c.Class)
		for _, key := range slices.Sorted(maps.Keys(c.Meta)) {
			add("meta."+key+"=", c.Meta[key])
		}
		add("volume ", c.Volumes...)
		add("network ", c.HostNetworks...)
		clients.list = append(clients.list, line)
	}
	return append(sections, clients)
}

func (r Report) resultSections() (sections []section) {
	steps := section{title: "Steps"}
	impacts := section{title: "What the hosts saw", table: [][]string{{"Fault", "Group", "Fewest alive", "Two copies at once", "Measured without"}}}
	for _, phase := range r.Phases {
		var texts []string
		for _, step := range phase.Steps {
			texts = append(texts, fmt.Sprintf("%.1fs %s", step.Seconds, step.Text))
		}
		steps.list = append(steps.list, phase.Fault+": "+strings.Join(texts, "; "))
		for _, g := range phase.Groups {
			impacts.table = append(impacts.table, []string{phase.Fault, g.Job + "/" + g.Group, g.availability(), g.doubling(), strings.Join(g.Without, "; ")})
		}
	}
	if !slices.ContainsFunc(impacts.table[1:], func(row []string) bool { return row[4] != "" }) {
		for i, row := range impacts.table {
			impacts.table[i] = row[:4]
		}
	}
	if len(r.Phases) > 0 {
		sections = append(sections, steps, impacts)
	}
	if len(r.PhasesBefore)+len(r.NotCompared) > 0 {
		sections = append(sections, r.changesSection())
	}

	notices := section{title: fmt.Sprintf("What Nomad %s makes of the files", r.Nomad)}
	for _, n := range r.Notices {
		notices.list = append(notices.list, fmt.Sprintf("%s, job %s: %s", strings.ToUpper(string(n.Kind)), n.Job, n.Text))
	}
	if len(r.Notices) == 0 {
		notices.list = []string{"It keeps every field, and warns of nothing."}
	}
	return append(sections, notices)
}

func (r Report) changesSection() section {
	s := section{title: "What the upgrade changes"}
	if len(r.Changes) > 0 {
		s.table = [][]string{{"Fault", "Group", "On " + string(r.UpgradeFrom), "On " + string(r.Nomad)}}
	} else {
		s.list = []string{"Nothing, in " + wording.Count(len(r.PhasesBefore), "fault") + "."}
	}
	for _, c := range r.Changes {
		s.table = append(s.table, []string{c.Fault, c.Job + "/" + c.Group, c.Was, c.Now})
	}
	for _, reason := range r.NotCompared {
		s.list = append(s.list, "Not compared: "+reason)
	}
	return s
}

func (i Impact) availability() string {
	text := fmt.Sprintf("%d of %d", i.Fewest, i.Before)
	if i.Fewest < i.Before {
		text += " for " + span(i.SecondsAtFewest)
	}
	if i.SecondsShort > i.SecondsAtFewest {
		text += fmt.Sprintf(", under %d for %s", i.Before, span(i.SecondsShort))
	}
	if i.After < i.Before {
		text += fmt.Sprintf(", and only %d at the end", i.After)
	}
	return text
}

func (i Impact) doubling() string {
	if len(i.Doubled) == 0 {
		return "no"
	}
	return fmt.Sprintf("yes, for %s: %s", span(i.SecondsDoubled), strings.Join(i.Doubled, ", "))
}

func span(seconds float64) string {
	if seconds == 0 {
		return "under 0.1s"
	}
	return fmt.Sprintf("%.1fs", seconds)
}

// Opening is printed before the faults.
func (r Report) Opening() string { return plain(r.setupSections()) + "\n" }

// Closing is printed after them.
func (r Report) Closing() string { return plain(r.resultSections()) }

func plain(sections []section) string {
	var text strings.Builder
	for _, s := range sections {
		fmt.Fprintf(&text, "\n%s:\n", s.title)
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		for _, row := range s.table {
			_, _ = fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
		}
		_ = table.Flush() // into memory
		for _, item := range s.list {
			fmt.Fprintln(&text, " ", item)
		}
	}
	return report.Printable(text.String())
}

func (r Report) markdown() string {
	text := "# Rehearsal on Nomad " + report.MarkdownText(string(r.Nomad))
	if r.UpgradeFrom != "" {
		text += ", upgraded from " + report.MarkdownText(string(r.UpgradeFrom))
	}
	text += "\n\nThe verdicts are in `../" + report.MarkdownName + "`, and the timelines in `../" + report.HTMLName + "`.\n"
	resultSections := r.resultSections()
	slices.Reverse(resultSections) // a page is read from the top, and a terminal from the bottom
	for _, s := range append(resultSections, r.setupSections()...) {
		text += "\n## " + report.MarkdownText(s.title) + "\n\n" + report.MarkdownTable(s.table)
		for _, item := range s.list {
			text += "- " + report.MarkdownText(item) + "\n"
		}
	}
	return text
}

func (r Report) Save(dir string) error {
	r.Format, r.Phases, r.Notices = 1, append([]Phase{}, r.Phases...), append([]Notice{}, r.Notices...)
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, JSONName), append(text, '\n'), 0o644),
		os.WriteFile(filepath.Join(dir, MarkdownName), []byte(r.markdown()), 0o644),
	)
}
