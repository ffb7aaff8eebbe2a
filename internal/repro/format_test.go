package repro

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/tools/txtar"
	"pgregory.net/rapid"

	"github.com/nomade2e/nomad-e2e/internal/fault"
)

// anyText has all that means something to the parser, but for variables.
var anyText = rapid.StringOfN(rapid.RuneFrom([]rune("ab '\"#[]!?-=\\\té\u00a0")), 0, 8, -1)

func choose[T any](t *rapid.T, options ...T) T { return rapid.SampledFrom(options).Draw(t, "choice") }

func drawAction(t *rapid.T, hosts []Word) Action {
	word := rapid.Map(anyText, Quote)
	host, outcome := choose(t, hosts...), choose(t, Succeeds, Fails, Either)
	args := append(Words("status"), rapid.SliceOfN(rapid.OneOf(word, rapid.SampledFrom(hosts)), 0, 4).Draw(t, "args")...)
	return choose[Action](t,
		Nomad{outcome, args},
		Expect{outcome == Fails, Quote(rapid.StringMatching(`[a '#]{0,5}`).Draw(t, "pattern")), choose[Command](t, Nomad{Args: args}, On{Host: host, Command: "cat 'a b' | wc"})},
		On{outcome, host, strings.TrimSpace("echo " + anyText.Draw(t, "command"))},
		Do{fault.Partition, host, nil},
		Do{fault.Partition, "$c1", Words("from", "s1", "$picked")},
		Do{choose(t, fault.Verbs()...), host, nil},
		Do{fault.Start, host, Words(choose(t, "1.9.7", "./my build"))},
		AwaitNode{"$picked", choose(t, "ready", "down", "disconnected")},
		AwaitAllocs{word.Draw(t, "job"), rapid.IntMin(0).Draw(t, "count"), choose(t, "running", "unknown")},
		Pick{"x", choose(t, Alloc, Node, Deployment, Volume), word.Draw(t, "job")},
		Pick{Name: "x", Kind: Leader},
		Settle{},
		Sleep{time.Duration(rapid.Int64Range(0, int64(MaxSleep)).Draw(t, "sleep"))},
	)
}

func drawFile(t *rapid.T) File {
	lines := rapid.SliceOfN(rapid.Map(anyText, func(s string) string { return s + "." }), 0, 3)
	f := File{
		Comment: strings.Join(lines.Draw(t, "comment"), "\n"),
		Cluster: Cluster{rapid.IntRange(1, 5).Draw(t, "servers"), rapid.SliceOfN(rapid.StringMatching(`dc[\w.-]{0,3}`), 1, 5).Draw(t, "clients"), choose(t, nil, []string{"acl"}), choose(t, "", ">= 1.4, < 2")},
		Steps:   []Step{{Action: Pick{"picked", Node, "web"}}},
	}
	hosts := Words("$c1", "$picked")
	for _, h := range f.Cluster.hosts() {
		hosts = append(hosts, Word(h.Name))
	}
	for range rapid.IntRange(0, 12).Draw(t, "steps") {
		f.Steps = append(f.Steps, Step{When: choose(t, nil, []string{"<1.8"}, []string{">= 1.4, < 2", "1.5 || 1.7"}), Action: drawAction(t, hosts)})
	}
	for i := range rapid.IntRange(0, 3).Draw(t, "files") {
		f.Files = append(f.Files, txtar.File{Name: fmt.Sprint("my jobs/", i), Data: []byte(strings.Join(lines.Draw(t, "content"), "\n\n") + "end\n")})
	}
	return f
}

// mustReadBack checks that printing and parsing give the same file, lines aside.
func mustReadBack(t must.T, f File) {
	s, err := f.Script("printed")
	must.NoError(t, err, must.Sprint(string(f.Format())))
	must.Len(t, len(f.Steps), s.Steps)
	for i := range s.Steps {
		s.Steps[i].Line = f.Steps[i].Line
	}
	must.Eq(t, f, s.File)
}

func TestParseReadsWhatFormatPrints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { mustReadBack(t, drawFile(t)) })
}

func TestQuoteMakesOneWord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := anyText.Draw(t, "text")
		words, err := splitWords(string(Quote(text)) + " # comment")
		must.NoError(t, err)
		must.Len(t, 1, words)
		must.Eq(t, text, words[0].text())
	})
}

func TestABuiltFileIsChecked(t *testing.T) {
	_, err := File{Cluster: Cluster{1, []string{"dc1"}, nil, ""}, Steps: []Step{{Action: Do{fault.Kill, "$victim", nil}}}}.Script("built")
	must.ErrorContains(t, err, "built: line 2: unknown variable $victim")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{everyWord, "\ufeffcluster\r\n-- a -- \r\n", "[>1]! on c1 'a''b' #", "settle\n-- ../a --", "\xff\xfes\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := Parse("fuzzed", text)
		if err != nil {
			must.StrHasPrefix(t, "fuzzed", err.Error())
			return
		}
		for _, file := range s.Files {
			must.True(t, filepath.IsLocal(file.Name))
		}
		mustReadBack(t, s.File)
	})
}
