//go:build linux && amd64

package bindiff

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

const source = `package rules

import "fmt"

//go:noinline
func Preempts(gap int) bool { return gap < 10 }

//go:noinline
func Describe(node string) { fmt.Println("node", node) }

//go:noinline
func Drain(node string) { Describe(node); fmt.Println("drained", Preempts(len(node))) }
`

// build makes a program under Nomad's module path, stripped and linked with C code as Nomad's releases are.
func build(t *testing.T, rules string) string {
	t.Helper()
	dir := t.TempDir()
	must.NoError(t, os.Mkdir(filepath.Join(dir, "rules"), 0o755))
	for name, text := range map[string]string{
		"go.mod":         "module github.com/hashicorp/nomad\ngo 1.26\n",
		"main.go":        `package main; import "github.com/hashicorp/nomad/rules"; func main() { rules.Drain("c1") }`,
		"rules/rules.go": rules,
	} {
		must.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w -linkmode=external", "-o", "program")
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
	return filepath.Join(dir, "program")
}

func TestOnlyTheEditedFunctionHasChanged(t *testing.T) {
	original := build(t, source)
	for name, edit := range map[string]struct{ from, to, function string }{
		"a comment":                     {"package", "// Moves every line.\npackage", ""},
		"an operator, at the same size": {"< 10", "<= 10", "Preempts"},
		"code that moves all the rest":  {`fmt.Println("node", node)`, `fmt.Printf("the node %q of %v\n", node, map[string]int{node: 1})`, "Describe"},
	} {
		t.Run(name, func(t *testing.T) {
			changed, err := Changed(original, build(t, strings.Replace(source, edit.from, edit.to, 1)))
			must.NoError(t, err)
			if edit.function == "" {
				must.SliceEmpty(t, changed)
				return
			}
			must.Len(t, 1, changed, must.Sprint(changed))
			must.Eq(t, nomadModule+"rules."+edit.function, changed[0].Name)
			must.StrHasSuffix(t, "rules/rules.go", changed[0].File)
		})
	}
}

func TestAScriptOrAnotherLanguageIsAnError(t *testing.T) {
	script := filepath.Join(t.TempDir(), "nomad")
	must.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\nexec nomad \"$@\"\n"), 0o755))
	_, err := Changed(script, script)
	must.ErrorContains(t, err, script)
	_, err = Changed("/bin/sh", script)
	must.ErrorContains(t, err, "no table of Go functions")
}
