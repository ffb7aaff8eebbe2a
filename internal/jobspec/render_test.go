package jobspec

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/userfile"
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
	_, err = read(strings.Repeat(" ", userfile.MaxBytes+1))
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
	flags := []string{"a=Kx7=Qp2zz", "dc=dc1", `db={user="app",pass="Tr0ub4dor"}`, `list=["Zq81mm-one"]`}
	v, err := NewVariables(flags, nil, []string{"NOMAD_VAR_b=Vv93-env", "SHELL=/bin/Zsh99"})
	must.NoError(t, err)
	v.Files = []File{{Name: "a.json", Text: []byte(`{"variable": "Jj55-file"}`)}, {Name: "b", Text: []byte("pin = 48151623\ncert = <<EOT\nHh77-heredoc\nEOT\n")}}
	job := File{Name: "job.hcl", Text: []byte("variable \"c\" {\n  description = \"exists\"\n  default = { key = \"Dd44-default\" }\n}\n")}
	for _, secret := range []string{"Kx7=Qp2zz", "Tr0ub4dor", "TR0UB4DOR", "Zq81mm-one", "Vv93-env", "Jj55-file", "48151623", "Hh77-heredoc", "Dd44-default"} {
		must.RegexMatch(t, regexp.MustCompile(`^no file exists at "\[redacted \w+]" in dc1 /bin/Zsh99$`), v.Conceal(`no file exists at "`+secret+`" in dc1 /bin/Zsh99`, job))
	}
}

func TestFlagsGoWhereTheyAreDeclared(t *testing.T) {
	files := []File{{Text: []byte(`variable "a" {}`)}, {Text: []byte("variables {\n  b = 1\n}")}}
	v := Variables{Flags: []string{"a=1", "b=2", "typo=3"}}
	must.Eq(t, []string{"a=1", "typo=3"}, v.declaredIn(files[0], files).Flags)
	must.Eq(t, []string{"b=2", "typo=3"}, v.declaredIn(files[1], files).Flags)
}
