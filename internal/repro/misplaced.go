package repro

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/tools/txtar"
)

// startsAsData matches a file that begins, after any comments, with a block of HCL that has a label, or with a JSON object.
var startsAsData = regexp.MustCompile(`^(\s*(#|//).*\n)*\s*(\w+ "[^"]*" \{|\{\s*")`)

// misplacedStep finds a step below the start of a file, where most bug reports have their commands.
// It would be taken for the file's text, and never run. It returns the line within the file, and the step's first word.
func (c *checker) misplacedStep(file txtar.File) (line int, verb string) {
	if _, problems := hclsyntax.ParseConfig(file.Data, file.Name, hcl.InitialPos); !problems.HasErrors() || json.Valid(file.Data) {
		return 0, ""
	}
	isData := slices.Contains([]string{".hcl", ".nomad", ".json", ".vars"}, path.Ext(file.Name)) || startsAsData.Match(file.Data)
	for i, text := range strings.Split(string(file.Data), "\n") {
		var step Step
		if text = strings.TrimSpace(text); text == "" || step.parse(text) != nil {
			continue
		}
		isStep := true
		switch action := step.Action.(type) {
		case Nomad:
			// A script has such lines of its own.
			isStep = isData || step.When != nil || action.Outcome == Either
		case Sleep, Together, End:
			isStep = false
		case On, Do:
			// These begin with everyday words, so the rest has to name a host of the cluster.
			isStep = action.check(c) == nil && !strings.Contains(text, "$")
		}
		if isStep {
			return i + 1, strings.Fields(strings.TrimLeft(step.Action.String(), "!? "))[0]
		}
	}
	return 0, ""
}
