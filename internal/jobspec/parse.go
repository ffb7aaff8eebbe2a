// Package jobspec parses jobspecs, with a server or the CLI, and finds the fields that a server drops.
package jobspec

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"
)

var (
	fileCall = regexp.MustCompile(`\bfile\("([^"$\\]+)"\)`)
	hclQuote = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "${", "$${", "%{", "%%{")
)

// Parse has a server parse the named jobspec. A server reads no files, so each file("...") is first inlined.
func Parse(server *api.Client, name string, read func(name string) ([]byte, error)) (*api.Job, error) {
	source, err := read(name)
	if err != nil {
		return nil, err
	}
	text := fileCall.ReplaceAllStringFunc(string(source), func(call string) string {
		content, err := read(fileCall.FindStringSubmatch(call)[1])
		if err != nil {
			return call // it may be in a comment; if not, the server objects
		}
		return `"` + hclQuote.Replace(string(content)) + `"`
	})
	job, err := server.Jobs().ParseHCL(text, false)
	if err != nil {
		return nil, fmt.Errorf("parsing %s: %w", name, err)
	}
	return job, nil
}

// Clone returns a deep copy of a job.
func Clone(job *api.Job) (*api.Job, error) {
	text, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	clone := new(api.Job)
	return clone, json.Unmarshal(text, clone)
}
