package explore

import (
	"testing"

	"github.com/shoenig/test/must"
	"pgregory.net/rapid"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

func plans(seed uint64, nomad release.Version, n int) (all []Plan) {
	g := newGenerator(seed, nomad, []string{"docker", "bridge", "csi"})
	for i := range n {
		all = append(all, g.next())
		g.learn(all[i], []string{string(rune('a' + i))}, true)
	}
	return all
}

func TestSeedDecidesThePlans(t *testing.T) {
	must.Eq(t, plans(7, release.Default, 30), plans(7, release.Default, 30))
	must.NotEq(t, plans(7, release.Default, 1), plans(8, release.Default, 1))
}

func TestEveryMoveAndSettingComesUp(t *testing.T) {
	seen := map[string]bool{}
	for _, plan := range plans(1, release.Default, 400) {
		for _, op := range plan.Ops {
			seen[op.Move], seen[op.Feature] = true, true
		}
		for _, job := range plan.Jobs {
			seen[job.Type] = true
			for name := range job.Features {
				seen[name] = true
			}
		}
	}
	for _, m := range moves {
		must.MapContainsKey(t, seen, m.name)
	}
	for _, s := range jobfeature.All {
		must.Eq(t, !s.Root && !s.Configured || s.Runtime != "", seen[s.Name], must.Sprint(s.Name))
	}
}

func TestAnyPartOfAPlanIsAReproFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nomad := release.Version(rapid.SampledFrom(release.Tracked).Draw(t, "release"))
		plan := plans(rapid.Uint64().Draw(t, "seed"), nomad, 12)[rapid.IntRange(0, 11).Draw(t, "plan")]
		whole := failure{written: plan.write(nomad)}
		must.Eq(t, plan.Ops, whole.Ops, must.Sprint("the generator made an op that is not possible"))
		var cuts []cut
		for _, c := range append(whole.opCuts(), whole.featureCuts()...) {
			if rapid.IntRange(0, 3).Draw(t, "cut") == 0 {
				cuts = append(cuts, c)
			}
		}
		part := whole.without(cuts...).write(nomad)
		_, err := part.file.Script("part")
		must.NoError(t, err)
		must.LessEq(t, whole.length(), part.length())
		must.Len(t, len(part.file.Steps), part.opOf)
		must.Eq(t, part.file, part.write(nomad).file)
	})
}
