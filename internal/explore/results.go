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

// maxErrors bounds the files that are kept of runs with no verdict.
const maxErrors = 20

const errorsFolder = "errors"

// saveError saves a sequence that had no verdict, which may be due to a bug in Nomad or in the harness.
func (e *explorer) saveError(out outcome) {
	if e.noVerdict > maxErrors {
		return
	}
	folder := filepath.Join(e.session.Folder(), errorsFolder)
	file, path := out.file, filepath.Join(folder, unusedName(folder, fmt.Sprint(e.noVerdict)))
	file.Comment = "No verdict: " + out.result.Reason
	e.errs = errors.Join(e.errs, os.MkdirAll(folder, 0o755), os.WriteFile(path+".txtar", file.Format(), 0o644))
	if out.result.Folder != "" {
		e.errs = errors.Join(e.errs, os.CopyFS(path, os.DirFS(e.run.Path(out.result))))
	}
}

// finish publishes the findings, including those that there was no time to shrink, and prints the summary.
func (e *explorer) finish() error {
	for _, f := range e.waiting {
		if i := slices.IndexFunc(e.findings, func(other *finding) bool { return covers(other.violation, f.violation) }); i >= 0 {
			e.merge(f, e.findings[i])
		} else {
			e.findings = append(e.findings, f)
		}
	}
	slices.SortStableFunc(e.findings, func(a, b *finding) int { return strings.Compare(a.line(), b.line()) })

	text := "\n" + e.progress() + ".\n"
	for _, f := range e.findings {
		if !f.done() {
			e.publish(f)
		}
		text += fmt.Sprintf("%s\n      %s\n      %s\n", f.line(), f.violation.Message, f.path)
	}
	if e.noVerdict > 0 {
		text += fmt.Sprintf("Some of the sequences with no verdict are in %s.\n", filepath.Join(e.session.Folder(), errorsFolder))
	}

	// One result stands for all the sequences that broke no rule. It is an error if half or more had no verdict.
	result := verdict.Result{
		Name: verdict.ExploreFamily + "/search", Rule: fmt.Sprintf("The seed %d: %s.", e.Seed, e.progress()),
		Verdict: verdict.Pass, Violations: []verdict.Violation{}, Seconds: time.Since(e.began).Round(time.Second).Seconds(),
	}
	if 2*e.noVerdict >= e.runs {
		result.Verdict, result.Reason = verdict.Error, "most sequences had no verdict, such as: "+e.lastError
	}
	result.RuleVerdict = result.Verdict
	e.session.Record(e.run, result)
	fmt.Fprint(e.console, text)
	return e.errs
}

// publish writes a finding's file and its result right away, so that they survive if the program is killed.
func (e *explorer) publish(f *finding) {
	folder := filepath.Join(e.session.Folder(), "findings")
	name := unusedName(folder, f.name())
	f.path = filepath.Join(folder, name+".txtar")
	e.errs = errors.Join(e.errs, f.save(e.run.Nomad.Version, e.Seed))

	result := f.result
	// There is none if the violation did not show again, and its first run's result went to another finding.
	if result.Verdict == "" {
		result = verdict.Result{Verdict: verdict.Fail, RuleVerdict: verdict.Pass, Violations: []verdict.Violation{f.violation}}
		if f.known() && !e.session.Strict {
			result.Verdict = verdict.Known
		}
	}
	result.Rule = f.violation.Rule
	result, err := e.session.Rename(e.run, result, verdict.ExploreFamily+"/"+name, "repro "+wording.Quote(f.path))
	e.session.Record(e.run, result)
	e.errs = errors.Join(e.errs, err)
}

// unusedName numbers a name until a folder has no repro file of it. The folder may also hold files that a user has kept.
func unusedName(folder, base string) string {
	for name, n := base, 2; ; name, n = fmt.Sprint(base, "-", n), n+1 {
		if _, err := os.Lstat(filepath.Join(folder, name+".txtar")); err != nil {
			return name
		}
	}
}

func (e *explorer) reportProgress(done <-chan struct{}) {
	for tick := time.Tick(30 * time.Second); ; {
		select {
		case <-done:
			return
		case <-tick:
			e.mu.Lock()
			fmt.Fprintf(e.console, "[%s] %s; %d findings, %d being shrunk, %d waiting\n",
				time.Since(e.began).Round(time.Second), e.progress(), len(e.findings)-e.shrinking(), e.shrinking(), len(e.waiting))
			e.mu.Unlock()
		}
	}
}

func (e *explorer) progress() string {
	return fmt.Sprintf("%d sequences searched, %d transitions seen, %d more runs to shrink, %d with no verdict",
		e.searched, len(e.generator.seen), max(0, e.runs-e.searched), e.noVerdict)
}

func (f *finding) line() string {
	kind := wording.Either(f.known(), "known", "NEW")
	return fmt.Sprintf("%-5s %s: %d steps, %s, seen %d times in the search", kind, f.name(), f.length(), f.frequency(), f.seen)
}
