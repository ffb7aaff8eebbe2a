package jobspec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

func TestReadFile(t *testing.T) {
	read := func(content string) (File, error) {
		name := filepath.Join(t.TempDir(), "job.hcl")
		must.NoError(t, os.WriteFile(name, []byte(content), 0o600))
		return ReadFile(name)
	}
	for _, saved := range []string{"\ufeffa\r\n", "\xff\xfea\x00\r\x00\n\x00"} {
		file, err := read(saved)
		must.NoError(t, err)
		must.Eq(t, "a\n", string(file.Text))
	}
	_, err := read("caf\xe9")
	must.ErrorContains(t, err, "job.hcl is not UTF-8 text")
	_, err = read(strings.Repeat(" ", mostBytes+1))
	must.ErrorContains(t, err, "larger than 1 MiB")
}

func TestRenderJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"Job": {"ID": "web"}}`:              "",
		` {"ID": "web"}`:                      "",
		"\n":                                  "f is empty",
		`{"ID": `:                             "f is not valid JSON",
		`{"Nodes": []}`:                       "f: it has no job with an ID",
		`{"ID": "web", "TaskGroups": [{}]}`:   "f: it has a group with no name",
		`{"ID": "web", "TaskGroups": [null]}`: "f: it has a null in place of a block",
	} {
		job, err := Render(t.Context(), "", File{"f", []byte(text)}, Variables{}, nil)
		if want != "" {
			must.ErrorContains(t, err, want)
			continue
		}
		must.NoError(t, err)
		must.Eq(t, "web", *job.ID)
	}
}

func TestConceal(t *testing.T) {
	v, err := NewVariables([]string{"a=from=flag", "dc=dc1"}, nil, []string{"NOMAD_VAR_b=from-env", "SHELL=/bin/bash"})
	must.NoError(t, err)
	v.Files = []File{{Text: []byte(`{"variable": "from-file"}`)}}
	must.Eq(t, "variable [redacted] [redacted] [redacted] dc1 /bin/bash", v.Conceal("variable from=flag from-env from-file dc1 /bin/bash"))
}

func TestFlagsGoWhereTheyAreDeclared(t *testing.T) {
	files := []File{{Text: []byte(`variable "a" {}`)}, {Text: []byte("variables {\n  b = 1\n}")}}
	v := Variables{Flags: []string{"a=1", "b=2", "typo=3"}}
	must.Eq(t, []string{"a=1", "typo=3"}, v.declaredIn(files[0], files).Flags)
	must.Eq(t, []string{"b=2", "typo=3"}, v.declaredIn(files[1], files).Flags)
}
