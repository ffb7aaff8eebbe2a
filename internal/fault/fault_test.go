package fault

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestEachVerbIsWhole(t *testing.T) {
	docs, err := os.ReadFile("../../docs/faults.md")
	must.NoError(t, err)
	for _, v := range Verbs() {
		about := must.Sprint(v.Name)
		must.EqOp(t, v, Named(v.Name), about)
		must.NotNil(t, v.do, about)
		must.StrContains(t, string(docs), "`"+v.Name+" HOST", about)
		var needs cluster.Needs
		*v.Need.In(&needs) = true
		must.True(t, reflect.ValueOf(needs).FieldByName(v.Need.Name).Bool(), about)
		// Those with options have steps of their own in e2eutil.
		_, hasStep := reflect.TypeFor[Steps]().MethodByName(methodName(v.Name))
		must.True(t, hasStep || v == Partition || v == Heal, about)
	}
	for _, v := range All() {
		must.Positive(t, v.Weight, must.Sprint(v.Name))
		must.True(t, v.Undo != nil || v.After != nil || v.Effects == history.Effects{}, must.Sprint("nothing ends ", v.Name))
		for _, variant := range v.Variants {
			_, ok := v.Read(strings.Fields(variant))
			must.True(t, ok, must.Sprint(variant))
		}
	}
}

func methodName(verb string) (name string) {
	for word := range strings.SplitSeq(verb, "-") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

func TestAPartitionsWordsComeInAnyOrder(t *testing.T) {
	want := Options{Peers: []string{"s1", "$x"}, Port: history.Serf, BothWays: true, Loss: .2}
	for _, words := range []string{"from s1 $x port serf both-ways loss 20%", "loss 20% both-ways port serf from s1 $x"} {
		got, ok := Partition.Read(strings.Fields(words))
		must.True(t, ok)
		must.Eq(t, want, got)
	}
}
