package explore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// mostErrors bounds the files that are kept of runs with no verdict.
const mostErrors = 20

// noteError keeps a sequence that had no verdict, which may be a bug of Nomad's or of ours.
func (e *explorer) noteError(out outcome) {
	if e.tally.errors > mostErrors {
		return
	}
	folder := filepath.Join(e.session.Folder(), errorsFolder)
	file, path := out.file, filepath.Join(folder, unusedName(folder, fmt.Sprint(e.tally.errors)))
	file.Comment = "No verdict: " + out.result.Reason
	e.errs = errors.Join(e.errs, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".txtar", file.Format(), 0o644))
	if out.result.Folder != "" {
		e.errs = errors.Join(e.errs, os.CopyFS(path, os.DirFS(e.run.Path(out.result))))
	}
}

// conclude also keeps what there was no time to shrink.
func (e *explorer) conclude() error {
	for _, f := range e.waiting {
		if i := slices.IndexFunc(e.findings, func(other *finding) bool { return covers(other.violation, f.violation) }); i >= 0 {
			e.merge(f, e.findings[i])
		} else {
			e.findings = append(e.findings, f)
		}
	}
	slices.SortStableFunc(e.findings, func(a, b *finding) int { return strings.Compare(a.line(), b.line()) })

	text := "\n" + e.effort() + ".\n"
	for _, f := range e.findings {
		if !f.done() {
			e.publish(f)
		}
		text += fmt.Sprintf("%s\n      %s\n      %s\n", f.line(), f.violation.Message, f.path)
	}
	if e.tally.errors > 0 {
		text += fmt.Sprintf("Some of the sequences with no verdict are in %s.\n", filepath.Join(e.session.Folder(), errorsFolder))
	}
	e.session.Record(e.run, e.searchResult())
	fmt.Fprint(e.console, text)
	return e.errs
}

// publish writes a finding's file and its result at once, so that not even a kill loses them.
func (e *explorer) publish(f *finding) {
	folder := filepath.Join(e.session.Folder(), findingsFolder)
	name := unusedName(folder, f.name())
	f.path = filepath.Join(folder, name+".txtar")
	e.errs = errors.Join(e.errs, f.save(e.run.Nomad.Version, e.Seed), e.record(f, name))
}

// unusedName numbers a name until a folder has no repro file of it. The folder may also hold files that a user has kept.
func unusedName(folder, base string) string {
	for name, n := base, 2; ; name, n = fmt.Sprint(base, "-", n), n+1 {
		if _, err := os.Lstat(filepath.Join(folder, name+".txtar")); err != nil {
			return name
		}
	}
}

// record gives a finding a result of its own. One that did not show again has only its file, if its run's evidence went to another.
func (e *explorer) record(f *finding, name string) (err error) {
	result := f.result
	if result.Verdict == "" {
		result = verdict.Result{Verdict: verdict.Fail, RuleVerdict: verdict.Pass, Violations: []verdict.Violation{f.violation}}
		if f.known() && !e.session.Strict {
			result.Verdict = verdict.Known
		}
	}
	result.Rule = f.violation.Rule
	result, err = e.session.Rename(e.run, result, verdict.ExploreFamily+"/"+name, "repro "+wording.Quote(f.path))
	e.session.Record(e.run, result)
	return err
}

// searchResult stands for all the sequences that broke no rule. Runs with no verdict are to be expected, but not of most.
func (e *explorer) searchResult() verdict.Result {
	result := verdict.Result{
		Name: verdict.ExploreFamily + "/search", Rule: fmt.Sprintf("The seed %d: %s.", e.Seed, e.effort()),
		Verdict: verdict.Pass, Violations: []verdict.Violation{}, Seconds: time.Since(e.began).Round(time.Second).Seconds(),
	}
	if 2*e.tally.errors >= e.tally.runs {
		result.Verdict, result.Reason = verdict.Error, "most sequences had no verdict, such as: "+e.tally.lastError
	}
	result.RuleVerdict = result.Verdict
	return result
}
