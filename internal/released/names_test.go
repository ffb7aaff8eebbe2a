package released

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
	"go.yaml.in/yaml/v3"
	"golang.org/x/tools/go/packages"

	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/e2eutil"
	"github.com/nomade2e/nomad-e2e/internal/cause"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

var update = flag.Bool("update", false, "add today's names to testdata/names.txt")

const (
	module    = "github.com/nomade2e/nomad-e2e"
	root      = "../.."
	namesPath = "testdata/names.txt"
)

func TestReleasedNamesAreStillThere(t *testing.T) {
	today := slices.Concat(goNames(t), commandNames(t), sourceNames(t), workflowInputs(t), catalogueNames())
	released := strings.Split(strings.TrimSpace(read(t, namesPath)), "\n")
	if *update {
		released = slices.Compact(slices.Sorted(slices.Values(append(today, released...))))
		must.NoError(t, os.WriteFile(namesPath, []byte(strings.TrimSpace(strings.Join(released, "\n"))+"\n"), 0o644))
	}
	for _, name := range released {
		test.True(t, name == "" || slices.Contains(today, name), test.Sprint("released, and now gone or changed: ", name))
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must.NoError(t, err)
	return string(text)
}

// goNames has each exported name of e2e and e2eutil with its type, and the fields and methods of the types that they lead to.
func goNames(t *testing.T) []string {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: root}, module+"/e2e", module+"/e2eutil")
	must.NoError(t, err)
	must.Zero(t, packages.PrintErrors(loaded))
	w := typeWalker{seen: map[types.Type]bool{}}
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				w.add(p.Name+"."+name, object)
			}
		}
	}
	return w.lines
}

type typeWalker struct {
	seen  map[types.Type]bool
	lines []string
}

// parameterName may change freely.
var parameterName = regexp.MustCompile(`(\(|, )\w+ `)

func (w *typeWalker) add(path string, object types.Object) {
	what := types.TypeString(object.Type(), (*types.Package).Name)
	switch object := object.(type) {
	case *types.Const:
		what += " = " + object.Val().String()
	case *types.TypeName:
		if _, isStruct := object.Type().Underlying().(*types.Struct); isStruct {
			what = "struct"
		} else {
			what = types.TypeString(object.Type().Underlying(), (*types.Package).Name)
		}
	}
	w.lines = append(w.lines, fmt.Sprint("go ", path, " ", parameterName.ReplaceAllString(what, "$1")))
	if _, isFunc := object.(*types.Func); !isFunc {
		w.members(path, object.Type())
	}
}

func (w *typeWalker) members(path string, of types.Type) {
	for of = types.Unalias(of); ; {
		container, ok := of.(interface{ Elem() types.Type })
		if !ok {
			break
		}
		of = types.Unalias(container.Elem())
	}
	named, isNamed := of.(*types.Named)
	if isNamed && (w.seen[of] || named.Obj().Pkg() == nil || !strings.HasPrefix(named.Obj().Pkg().Path(), module)) {
		return
	} else if isNamed {
		w.seen[of], path = true, named.Obj().Pkg().Name()+"."+named.Obj().Name()
	}
	if fields, ok := of.Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			if field.Exported() {
				w.add(path+"."+field.Name(), field)
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(of)).Methods() {
		if method.Obj().Exported() {
			w.add(path+"."+method.Obj().Name(), method.Obj())
		}
	}
}

// commandNames has each command with its flags.
func commandNames(t *testing.T) (names []string) {
	program := filepath.Join(t.TempDir(), "nomad-e2e")
	output := func(cmd *exec.Cmd) string {
		text, err := cmd.CombinedOutput()
		must.NoError(t, err, must.Sprint(string(text)))
		return string(text)
	}
	output(exec.Command("go", "build", "-buildvcs=false", "-o", program, module+"/cmd/nomad-e2e"))
	for _, command := range matches(`(?m)^  ([a-z]+)  +[A-Z]`, output(exec.Command(program, "--help"))) {
		for _, flag := range matches(`(?m)^ +(?:-\w, )?(--[\w-]+)`, output(exec.Command(program, command, "--help"))) {
			names = append(names, "command "+command+" "+flag)
		}
	}
	return names
}

// sourceNames has the variables, the make targets, and the names of the scenarios' own checks.
func sourceNames(t *testing.T) (names []string) {
	for kind, in := range map[string]struct{ files, pattern string }{
		"variable": {"internal/runner/config.go", `\("(NOMAD_\w+)"\)`},
		"make":     {"Makefile", `(?m)^([a-z][\w-]*):`},
		"check":    {"e2e/*.go", `Check\("([\w-]+)"`},
	} {
		files, err := filepath.Glob(filepath.Join(root, in.files))
		must.NoError(t, err)
		for _, file := range files {
			for _, name := range matches(in.pattern, read(t, file)) {
				names = append(names, kind+" "+name)
			}
		}
	}
	return names
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func workflowInputs(t *testing.T) (names []string) {
	var workflow struct {
		On struct {
			Call struct {
				Inputs map[string]struct{ Required bool }
			} `yaml:"workflow_call"`
		}
	}
	must.NoError(t, yaml.Unmarshal([]byte(read(t, root+"/.github/workflows/release-gate.yml")), &workflow))
	var required []string
	for name, input := range workflow.On.Call.Inputs {
		if names = append(names, "workflow input "+name); input.Required {
			required = append(required, name)
		}
	}
	// A new one would break every caller.
	slices.Sort(required)
	return append(names, "workflow requires "+strings.Join(required, " "))
}

func catalogueNames() (names []string) {
	for _, c := range e2eutil.Cases(e2e.Families()...) {
		names = append(names, "scenario "+c.Name)
	}
	for _, i := range invariant.All() {
		names = append(names, "invariant "+i.Check)
		for _, kind := range i.Kinds {
			names = append(names, "kind "+i.Check+" "+kind)
		}
	}
	for _, name := range cause.Names() {
		names = append(names, "cause "+name)
	}
	return names
}
