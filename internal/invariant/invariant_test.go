package invariant

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// row is a story with what an invariant should make of it.
type row struct {
	name string
	// violation and unchecked are part of each message of their kind, or empty if there should be none.
	violation, unchecked string
	tell                 func(*story)
}

func broken(name, message string, tell func(*story)) row   { return row{name, message, "", tell} }
func undecided(name, reason string, tell func(*story)) row { return row{name, "", reason, tell} }
func holds(name string, tell func(*story)) row             { return row{name, "", "", tell} }

// told returns a story's history, which ends settled unless the story has seen to that.
func told(tell func(*story)) *history.Log {
	s := newStory()
	tell(s)
	if len(s.MarksOf(history.Settled)) == 0 && !s.neverSettles {
		s.settle()
	}
	return s.Log
}

func check(t *testing.T, invariant Invariant, rows ...row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			log := told(r.tell)
			findings := Judge(log)
			var violations, unchecked []string
			for _, v := range findings.Violations {
				if v.Check == invariant.Check {
					violations = append(violations, v.Message)
					must.Between(t, 1, v.At, log.End)
					must.True(t, v.Job != "" || v.Agent != "", must.Sprint("it is about nothing: ", v))
				}
			}
			for _, u := range findings.Unchecked {
				if u.Check == invariant.Check {
					unchecked = append(unchecked, u.Reason)
				}
			}
			mustAllSay(t, r.violation, violations)
			mustAllSay(t, r.unchecked, unchecked)
		})
	}
}

func mustAllSay(t *testing.T, want string, messages []string) {
	t.Helper()
	must.Eq(t, want == "", len(messages) == 0, must.Sprintf("want %q, got %q", want, messages))
	for _, message := range messages {
		must.StrContains(t, message, want)
	}
}

func TestAllAreNamedAndStated(t *testing.T) {
	seen := map[string]bool{}
	for _, invariant := range All() {
		must.False(t, invariant.Check == "" || seen[invariant.Check], must.Sprint(invariant.Check))
		must.StrHasSuffix(t, ".", invariant.Rule)
		must.True(t, invariant.always != nil || invariant.alloc != nil || invariant.placement != nil || invariant.needsSettling())
		must.NotEq(t, "", invariant.Docs)
		seen[invariant.Check] = true
	}
}

func TestJudgeReportsEachBreachOnceAndInOrder(t *testing.T) {
	var firstSettled history.Time
	findings := Judge(told(func(s *story) {
		s.register()
		s.run("a", "c1")
		s.exit("a")
		s.settle()
		firstSettled = s.now
		s.agent("s1", history.AgentPanicked, "panic: oops")
		s.settle()
	}))
	must.Len(t, 2, findings.Violations)
	must.Eq(t, Violation{
		Check: "processes-match", Rule: processesMatch.Rule, At: firstSettled, Kind: "process-gone", Signs: []string{"service"},
		Subject: history.Subject{Namespace: "default", Job: "web", Group: "app", Agent: "c1", Allocs: []string{"a"}},
		Message: "the task main of a (web.app[0] on c1) is reported as running, and its process is gone",
	}, findings.Violations[0])
	must.Eq(t, "no-panic", findings.Violations[1].Check)
}

func TestABreachThatComesBackIsReportedAgain(t *testing.T) {
	findings := Judge(told(withOne(func(s *story) {
		for range 2 {
			s.exit("a")
			s.settle()
			s.spawn("a")
			s.settle()
		}
	})))
	must.Len(t, 2, findings.Violations)
}

func TestJudgeLeavesSettledRulesUncheckedIfNeverSettled(t *testing.T) {
	findings := Judge(told(func(s *story) { s.register(); s.neverSettles = true }))
	must.SliceEmpty(t, findings.Violations)
	for _, invariant := range All() {
		must.Eq(t, invariant.needsSettling(), slices.Contains(findings.Unchecked, Unchecked{Check: invariant.Check, Reason: "the cluster never settled"}))
	}
}

func TestNoPanic(t *testing.T) {
	check(t, noPanic,
		broken("a crash", "s1 logged: panic: oops", func(s *story) { s.agent("s1", history.AgentPanicked, "panic: oops") }),
		holds("a killed agent", func(s *story) { s.agent("c1", history.AgentExited, "signal: killed") }),
		undecided("no access to hosts", "logs are out of reach", func(s *story) { s.Witnessed = false }),
	)
}

func TestOnePanicHidesNoOther(t *testing.T) {
	findings := Judge(told(func(s *story) {
		for i, p := range [][3]string{{"s1", "web", "f"}, {"s1", "web", "f"}, {"s1", "web", "g"}, {"s1", "db", "f"}, {"s2", "web", "f"}, {"s1", "web", ""}, {"s1", "web", ""}} {
			line := fmt.Sprintf("[ERROR] worker: processing eval panicked scheduler: eval_id=%d job_id=%s error=oops", i, p[1])
			s.add(history.Record{Agent: &history.AgentEvent{Host: p[0], Kind: history.AgentPanicked, Detail: line, Function: p[2]}})
		}
		s.agent("s1", history.AgentPanicked, "panic: oops")
	}))
	var got []string
	for _, v := range findings.Violations {
		got = append(got, strings.Join([]string{v.Kind, v.Agent, v.Job, v.Function}, " "))
	}
	must.Eq(t, []string{"recovered s1 web f", "recovered s1 web g", "recovered s1 db f", "recovered s2 web f", "recovered s1 web ", "crash s1  "}, got)
}
