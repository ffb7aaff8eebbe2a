package combine

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
)

func TestEveryFeatureMeetsEveryFaultAndOperation(t *testing.T) {
	names := strings.Fields("update revert scale stop-jobs drain failure full-node collection upgrade")
	for _, verb := range fault.All() {
		names = append(names, verb.Name)
	}
	for _, name := range names {
		s := sequences()[slices.IndexFunc(sequences(), func(s sequence) bool { return slices.Contains(strings.Fields(s.operations), name) })]
		for _, jobType := range jobfeature.Types {
			for _, f := range jobfeature.All {
				// In a job that stalls for another reason, a feature may never come into play.
				met := slices.ContainsFunc(packed()[packKey{s.name, jobType}], func(j job) bool {
					return j.Features[f.Name] != "" && (!stalls(j) || (choice{f.Name, j.Features[f.Name]}).stalls())
				})
				test.Eq(t, f.Fits(jobType) && !f.Alone && f.Runtime == "", met, test.Sprintf("%s in a %s job under %s", f.Name, jobType, name))
			}
		}
	}
}

func TestEveryRuntimeMeetsEveryOperationAndFeature(t *testing.T) {
	for _, s := range runtimeScenarios()[:len(sequences())] {
		var used []string
		for _, j := range s.jobs() {
			used = append(used, j.Runtimes()...)
		}
		test.SliceContainsSubset(t, used, []string{"docker", "bridge", "csi"}, test.Sprint(s.name))
	}
	jobs := jobsWithEveryRuntime()
	for _, f := range jobfeature.All {
		met := slices.ContainsFunc(jobs, func(j job) bool { return j.Features[f.Name] != "" })
		test.True(t, met || f.Alone || !slices.ContainsFunc(f.Choices, func(value string) bool { return !slices.Contains(slices.Concat(f.Stalls, f.Racy), value) }), test.Sprint(f.Name))
	}
}

func allJobs() (jobs []job) {
	for _, s := range scenarios() {
		jobs = append(jobs, s.jobs()...)
	}
	return jobs
}

func TestEveryPairOfFeaturesMeets(t *testing.T) {
	jobs := allJobs()
	for i, a := range jobfeature.All {
		for _, b := range jobfeature.All[:i] {
			possible := slices.ContainsFunc(jobfeature.Types, func(jobType string) bool { return len(pairings(jobType, a.Name, b.Name)) > 0 })
			met := slices.ContainsFunc(jobs, func(j job) bool { return j.Features[a.Name] != "" && j.Features[b.Name] != "" })
			test.True(t, met || !possible, test.Sprintf("%s never meets %s", a.Name, b.Name))
		}
	}
	must.SliceNotEmpty(t, pairings(service, "canary", "cores"))
	must.SliceEmpty(t, pairings(batch, "periodic", "parameterized"))
}

func TestEveryChoiceAndNodeSettingIsUsed(t *testing.T) {
	jobs := allJobs()
	for _, f := range jobfeature.All {
		for _, value := range f.Choices {
			used := slices.ContainsFunc(jobs, func(j job) bool { return j.Features[f.Name] == value })
			test.True(t, used || slices.Contains(f.Racy, value), test.Sprintf("no job has %s=%s", f.Name, value))
		}
	}
	settings := slices.Concat(append(slices.Collect(maps.Values(nodeSettings)), everyNode)...)
	for _, s := range scenarios() {
		settings = append(settings, s.victimSettings...)
	}
	for _, setting := range jobfeature.NodeSettings {
		test.SliceContains(t, settings, setting.Name)
	}
}

func TestEveryScenarioIsAReproFileOnEveryRelease(t *testing.T) {
	names := map[string]bool{}
	for _, s := range scenarios() {
		must.MapNotContainsKey(t, names, s.name)
		names[s.name] = true
		for _, nomad := range []release.Version{"1.7.7", "2.0.5"} {
			w := s.write(nomad, s.jobs())
			_, err := w.file().Script(s.name)
			must.NoError(t, err)
			jobs := map[string]bool{}
			for _, j := range w.jobs {
				must.MapNotContainsKey(t, jobs, j.Name)
				jobs[j.Name] = true
			}
		}
	}
}

// Go's maps have no order, and none of that may show in a scenario.
func TestPackingIsTheSameEveryTime(t *testing.T) {
	must.True(t, reflect.DeepEqual(packed(), packAll()))
}

func TestAJobThatAReleaseCannotHaveInFullGetsAnotherName(t *testing.T) {
	j := custom("one", service, "dynamic_volume=sticky memory=700")
	name := func(nomad release.Version) string {
		written, _ := operation{}.jobOn(j, nomad)
		return written.Name
	}
	must.Eq(t, name("1.11.3"), name("2.0.5"))
	must.NotEq(t, name("1.11.3"), name("1.9.7"))
}

func TestACutHasOnlyItsJob(t *testing.T) {
	all := scenarios()
	s := all[slices.IndexFunc(all, func(s scenario) bool { return s.name == "launches" })]
	jobs := s.write(release.Default, s.jobs()).jobs
	cut, err := s.cut(history.NewLog(history.Header{Nomad: release.Default}), []string{jobs[4].Name + "/dispatch-1-a"})
	must.NoError(t, err)
	for i, j := range jobs {
		must.Eq(t, i == 4, strings.Contains(string(cut.Text), j.Name), must.Sprint(j.Name))
	}
	must.StrContains(t, string(cut.Text), "stop s1")
}

func TestOnlyTheReleaseProfileHasThem(t *testing.T) {
	for profile, want := range map[string]int{runner.CoreProfile: 0, runner.FullProfile: 0, runner.ReleaseProfile: len(scenarios())} {
		cases, err := runner.InProfile(Cases(), profile)
		must.NoError(t, err)
		must.Len(t, want, cases)
	}
}
