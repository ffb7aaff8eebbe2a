package repro

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/tools/txtar"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

const everyWord = `# What goes wrong.
#
# More.
cluster servers=3 clients=dc1,dc2 # why

[>= 1.8, < 2] [!=1.9.7] nomad job run -var 'a=it''s # so' ./jobs/a.hcl
! nomad job status no#such
? nomad node status -t '{{range $i, $n := .}}{{end}}' ${c2}
pick a alloc web
pick v volume data[0]
pick l leader
! expect '^a b$' nomad alloc status $a
on $c1 for p in 1 "it's"; do kill $p $AGENT_PID; done
partition $l
partition c1 from s1 $c2
heal c1
reboot s2
start c1 1.9.7
await node $c1 ready
await allocs web 0 lost
sleep 1.5s
settle

-- jobs/a.hcl --
job "web" {

}

-- agent/c1.hcl --
client {}
`

func parse(t *testing.T, text string) *Script {
	t.Helper()
	s, err := Parse("bug.txtar", []byte(text))
	must.NoError(t, err)
	return s
}

func TestParse(t *testing.T) {
	s := parse(t, everyWord)
	must.Eq(t, File{
		Comment: "What goes wrong.\n\nMore.",
		Cluster: Cluster{3, []string{"dc1", "dc2"}, nil, ""},
		Steps: []Step{
			{6, []string{">= 1.8, < 2", "!=1.9.7"}, Nomad{Succeeds, Words("job", "run", "-var", "a=it's # so", "./jobs/a.hcl")}},
			{7, nil, Nomad{Fails, []Word{"job", "status", "no#such"}}},
			{8, nil, Nomad{Either, Words("node", "status", "-t", "{{range $i, $n := .}}{{end}}", "${c2}")}},
			{9, nil, Pick{"a", Alloc, "web"}},
			{10, nil, Pick{"v", Volume, "data[0]"}},
			{11, nil, Pick{"l", Leader, ""}},
			{12, nil, Expect{true, Quote("^a b$"), Nomad{Args: Words("alloc", "status", "$a")}}},
			{13, nil, On{Succeeds, "$c1", `for p in 1 "it's"; do kill $p $AGENT_PID; done`}},
			{14, nil, Do{fault.Partition, "$l", nil}},
			{15, nil, Do{fault.Partition, "c1", Words("from", "s1", "$c2")}},
			{16, nil, Do{fault.Heal, "c1", nil}},
			{17, nil, Do{fault.Reboot, "s2", nil}},
			{18, nil, Do{fault.Start, "c1", Words("1.9.7")}},
			{19, nil, AwaitNode{"$c1", "ready"}},
			{20, nil, AwaitAllocs{"web", 0, "lost"}},
			{21, nil, Sleep{1500 * time.Millisecond}},
			{22, nil, Settle{}},
		},
		Files: []txtar.File{{Name: "jobs/a.hcl", Data: []byte("job \"web\" {\n\n}\n")}, {Name: "agent/c1.hcl", Data: []byte("client {}\n")}},
	}, s.File)

	c := s.Case("bug", Options{})
	must.Eq(t, "Repro/bug", c.Name)
	must.StrNotContains(t, c.Rule, "What goes wrong")
	must.Eq(t, map[string]string{"c1": "client {}\n"}, c.Needs.Config)
	must.True(t, s.Steps[0].appliesTo("1.8.0-beta.1"))
	must.False(t, s.Steps[0].appliesTo("1.9.7") || s.Steps[0].appliesTo("1.7.7"))
}

func TestDefaultCluster(t *testing.T) {
	for _, text := range []string{"cluster", "settle"} {
		must.Eq(t, Cluster{1, []string{"dc1", "dc1"}, nil, ""}, parse(t, text).Cluster)
	}
}

func TestHowItWasSavedChangesNothing(t *testing.T) {
	utf16, err := encoding.UTF16(encoding.LittleEndian, encoding.UseBOM).NewEncoder().String(everyWord)
	must.NoError(t, err)
	steps, files, _ := strings.Cut(everyWord, "-- ")
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(everyWord, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(everyWord, "\n", "\r"),
		"BOM":             "\ufeff" + everyWord,
		"UTF-16":          utf16,
		"trailing spaces": strings.ReplaceAll(strings.ReplaceAll(steps, "\n", " \t\r\n")+"-- "+files, " --\n", " -- \r\n"),
		"BOM of a file":   strings.Replace(everyWord, "job \"web", "\ufeffjob \"web", 1),
		"no last newline": strings.TrimSpace(everyWord),
		"blank lines":     everyWord + "\n\n",
	} {
		t.Run(name, func(t *testing.T) { must.Eq(t, parse(t, everyWord).File, parse(t, text).File) })
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                             "line 1: the file has no steps",
		"\n\nsetle":                             `line 3: unknown word "setle"`,
		"settle\n\x00":                          "line 2: this is not text",
		"[>= one] cluster\nsettle":              "line 1: ",
		"settle\ncluster":                       "line 2: cluster can only be the first",
		"cluster nodes=2":                       "line 1: unknown setting",
		"cluster servers=0":                     "line 1: servers takes a number",
		"cluster servers=1 servers=3":           "line 1: servers is given twice",
		"cluster clients=3":                     "line 1: clients takes a datacenter",
		"cluster servers=31":                    "line 1: too many hosts",
		"cluster servers=9223372036854775807":   "line 1: too many hosts",
		strings.Repeat("settle\n", MaxSteps+1):  "line 501: too many steps",
		"nomad 'job":                            "line 1: a single quote",
		"[>=1.8 settle":                         "line 1: the [",
		"[new] settle":                          `line 1: "new" is not a range`,
		"[] settle":                             `line 1: "" is not a range`,
		"[>=1.8]":                               "line 1: a step must follow",
		"! settle":                              "line 1: ! cannot come before",
		"? expect a nomad status":               "line 1: ? cannot come before",
		"expect a b nomad status":               "line 1: write expect",
		"expect ( nomad status":                 "line 1: error parsing regexp",
		"on c1 # what":                          "line 1: write on HOST COMMAND",
		"on c3 true":                            `line 1: unknown host "c3"`,
		"on c1 kill $victim":                    "line 1: unknown variable $victim",
		"kill s2":                               `line 1: unknown host "s2"`,
		"kill c1 c2":                            "line 1: write kill HOST",
		"kill $s1":                              "line 1: unknown variable $s1",
		"partition c1 from":                     "line 1: write partition",
		"partition c1 from s1 c9":               `line 1: unknown host "c9"`,
		"partition c1 from c1":                  "line 1: c1 cannot be cut off from itself",
		"partition c1 port 4647":                "line 1: write partition",
		"partition c1 port rpc port http":       "line 1: write partition",
		"partition c1 outbound both-ways":       "line 1: write partition",
		"partition c1 loss 100%":                "line 1: write partition",
		"cluster with=acls":                     `line 1: a cluster can be with docker, bridge, csi, acl, long-heartbeats or older-release, and not with "acls"`,
		"pick a follower":                       "line 1: the cluster has one server",
		"expect a on c1":                        "line 1: write on HOST COMMAND",
		"expect a on c9 true":                   `line 1: unknown host "c9"`,
		"settle\ntogether\nnomad status":        "line 2: this together has no end",
		"together\nend":                         "line 2: there is no nomad line",
		"end":                                   "line 1: this end has no together",
		"together\nkill c1\nend":                "line 2: only nomad lines",
		"together\ntogether":                    "line 2: only nomad lines",
		"[>=1.8] together\nnomad status\nend":   "line 1: together takes no constraint",
		"start c1 latest":                       `line 1: "latest" is neither`,
		"await node s1 ready":                   "line 1: s1 is a server",
		"await node c1 running":                 `line 1: unknown status "running"`,
		"await allocs j 1 ready":                `line 1: unknown status "ready"`,
		"await allocs j -1 lost":                `line 1: "-1" is not a number`,
		"pick a job j":                          "line 1: write pick",
		"pick $a leader":                        `line 1: "$a" cannot name`,
		"pick c1 leader":                        "line 1: c1 cannot name",
		"pick a alloc j\nkill $a":               "line 2: $a is not a host",
		"nomad alloc stop $a":                   "line 1: unknown variable $a",
		"nomad alloc stop '$a'\npick a alloc j": "line 1: $a is used before it is picked",
		"sleep 5":                               "line 1: write sleep DURATION",
		"sleep -1s":                             "line 1: a sleep lasts",
		"sleep 1h":                              "line 1: a sleep lasts",
		"[<1] nomad job run -detach a.hcl":      `line 1: unknown file "a.hcl"`,
		"nomad run /etc/a.hcl":                  `line 1: unknown file "/etc/a.hcl"`,
		"nomad plan -var-file v a\n-- a --":     `line 1: unknown file "v"`,
		"expect a nomad volume create v":        `line 1: unknown file "v"`,
		"settle\n-- a --\n\n\n-- ./a --":        `line 5: the archive holds "a" twice`,
		"settle\n-- a --\n-- a/b --":            `line 3: "a" is both`,
		"settle\n-- a/b --\n-- a --":            `line 3: "a" is both`,
		"settle\n-- a/../../b --":               `line 2: the name "a/../../b" leaves`,
		"settle\n-- /b --":                      `line 2: the name "/b" leaves`,
		"settle\n-- ..\\b --":                   "line 2: the name",
		"settle\n-- agent/c3.hcl --":            `line 2: unknown host "c3"`,
		"settle\n-- agent/c1.json --":           `line 2: "agent/c1.json": the files in agent/`,
		"settle" + strings.Repeat(" ", userfile.MaxBytes): "too large",
	} {
		_, err := Parse("bug.txtar", []byte(text))
		must.ErrorContains(t, err, want, must.Sprintf("%.60q", text))
		must.StrHasPrefix(t, "bug.txtar", err.Error())
	}
}

func TestAttachedFilesKeepTheirSpaces(t *testing.T) {
	const job = "data = <<EOT\nkey = value  \n\t\na\rb\nEOT\n"
	s := parse(t, "settle\r\n-- a.hcl --\r\n"+strings.ReplaceAll(job, "\n", "\r\n"))
	must.Eq(t, job, string(s.Files[0].Data))
}

func TestStepsBelowAFileAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"cluster\n-- a.hcl --\njob \"a\" {}\n\nnomad job run a.hcl\n":    "line 5: this nomad step is a part of the file a.hcl",
		"settle\n-- a.json --\n{}\n  [>=1.8] ! nomad status\n-- b --\n":  "line 4: this nomad step",
		"settle\n-- run.sh --\nnomad status\nawait allocs a 1 running\n": "line 4: this await step",
		"settle\n-- web --\n# Web.\njob \"a\" {}\nnomad job run web\n":   "line 5: this nomad step",
		"cluster\n-- a.hcl --\n-- notes.txt --\nnomad job run a.hcl\n":   "line 2: there are no steps to use the file a.hcl",
		"settle\n-- app.conf --\nlisten 80;\npartition c1\n":             "line 4: this partition step",
	} {
		_, err := Parse("bug.txtar", []byte(text))
		must.ErrorContains(t, err, want)
	}
	for _, file := range []string{
		"-- run.sh --\nnomad job run a.hcl\nsleep 5s\nkill $c1\nstop everything\n",
		"-- a.hcl --\nscript = <<EOT\nnomad node status\nsettle\nEOT\n",
		"-- broken.hcl --\njob \"a\" {\n",
	} {
		must.Len(t, 1, parse(t, "settle\n"+file).Steps)
	}
}

func TestAnErrorDoesNotPrintAnAssignedValue(t *testing.T) {
	_, err := Parse("bug.txtar", []byte("DB_PASS=Zq81mm nomad status"))
	must.ErrorContains(t, err, "DB_PASS")
	must.StrNotContains(t, err.Error(), "Zq81mm")
}

func TestACommandMayWriteAJobFile(t *testing.T) {
	must.Len(t, 2, parse(t, "nomad job init -short a.hcl\nnomad job run a.hcl").Steps)
}

func TestLoadRefusesWhatIsHugeOrEndless(t *testing.T) {
	huge := filepath.Join(t.TempDir(), "huge.txtar")
	must.NoError(t, os.WriteFile(huge, nil, 0o644))
	must.NoError(t, os.Truncate(huge, 64<<30))
	_, err := Load(huge)
	must.ErrorContains(t, err, "too large")
	_, err = Load("/dev/zero")
	must.ErrorContains(t, err, "too large")
}

func TestOurFilesParse(t *testing.T) {
	files, err := fs.Glob(nomade2e.Repros, "testdata/repros/*.txtar")
	must.NoError(t, err)
	must.SliceNotEmpty(t, files)
	for _, file := range files {
		s, err := Load(path.Join("../..", file))
		must.NoError(t, err)
		must.StrContains(t, s.Case("", Options{}).Rule, s.Comment[:20])
	}
}
