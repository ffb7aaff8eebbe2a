package jobspec

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const renderTimeout = 30 * time.Second

// File is a jobspec or a file of variables, with no byte-order mark and with Unix line ends.
type File struct {
	Name string
	Text []byte
}

func ReadFile(name string) (File, error) {
	text, err := userfile.Read(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", name, pathErr.Err)
	}
	if err != nil {
		return File{}, err
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return File{}, fmt.Errorf("%s is not UTF-8 text", name)
	}
	return File{name, text}, nil
}

// Variables are the values for a jobspec's variables. Any of them may be a secret.
type Variables struct {
	// Flags are name=value, and Env NOMAD_VAR_name=value.
	Flags, Env []string
	Files      []File
}

func NewVariables(flags, files, environment []string) (Variables, error) {
	v := Variables{Flags: flags}
	for i, flag := range flags {
		if name, _, ok := strings.Cut(flag, "="); !ok || name == "" {
			return v, fmt.Errorf("-var takes name=value, and number %d is not of that form", i+1)
		}
	}
	for _, name := range files {
		file, err := ReadFile(name)
		if err != nil {
			return v, fmt.Errorf("-var-file: %w", err)
		}
		v.Files = append(v.Files, file)
	}
	v.Env = slices.DeleteFunc(slices.Clone(environment), func(pair string) bool { return !strings.HasPrefix(pair, "NOMAD_VAR_") })
	return v, nil
}

// Conceal redacts the variables' values, and their defaults in the given jobspecs, from a message.
func (v Variables) Conceal(message string, jobspecs ...File) string {
	var text redact.Text
	for _, pair := range slices.Concat(v.Flags, v.Env) {
		name, value, _ := strings.Cut(pair, "=")
		text.Allow(name)
		text.Hide(value)
	}
	for _, file := range v.Files {
		text.Allow(file.Name)
		text.HideFile(file.Name+".hcl", file.Text) // JSON reads as HCL too
	}
	for _, file := range jobspecs {
		text.Allow(file.Name)
		text.HideFile("defaults.hcl", variableDefaults(file))
	}
	return text.Scrub(message)
}

func variableDefaults(file File) (lines []byte) {
	parsed, _ := hclsyntax.ParseConfig(file.Text, file.Name, hcl.InitialPos) // the CLI says what is wrong with it
	body, _ := parsed.Body.(*hclsyntax.Body)
	for _, block := range history.Value(body).Blocks {
		for name, attribute := range block.Body.Attributes {
			if block.Type == "variable" && name == "default" || block.Type == "variables" || block.Type == "locals" {
				lines = append(append(lines, attribute.SrcRange.SliceBytes(file.Text)...), '\n')
			}
		}
	}
	return lines
}

// declaredIn drops the -var flags that only other jobspecs declare, since the CLI refuses an undeclared one.
func (v Variables) declaredIn(file File, others []File) Variables {
	v.Flags = slices.DeleteFunc(slices.Clone(v.Flags), func(flag string) bool {
		name, _, _ := strings.Cut(flag, "=")
		name = regexp.QuoteMeta(name)
		declaration := regexp.MustCompile(`(?m)^\s*variable\s+"?` + name + `"?\s*\{|^\s*variables\s*\{(?s:.*?)\b` + name + `\s*=`)
		declares := func(f File) bool { return declaration.Match(f.Text) }
		return !declares(file) && slices.ContainsFunc(others, declares)
	})
	return v
}

// Render has a release's CLI turn a jobspec into a job, as `nomad job run` would in the working folder. A server cannot
// do it: it reads no files, and before 1.6 it ignores variables. The jobspecs in others share the variables.
func Render(ctx context.Context, nomad string, file File, variables Variables, others []File) (*api.Job, error) {
	text := bytes.TrimSpace(file.Text)
	isJSON, err := isAPIJSON(file)
	if err == nil && !isJSON {
		text, err = variables.declaredIn(file, others).render(ctx, nomad, file)
	}
	if err != nil {
		return nil, errors.New(variables.Conceal(err.Error(), file))
	}
	var either struct {
		Nested *api.Job `json:"Job"`
		api.Job
	}
	if err := json.Unmarshal(text, &either); err != nil {
		return nil, fmt.Errorf("%s: %s", file.Name, variables.Conceal(err.Error(), file))
	}
	job := cmp.Or(either.Nested, &either.Job)
	if err := validate(job); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	return job, nil
}

// isAPIJSON reports whether a file is a job in the API's JSON. HCL's JSON syntax differs by its key "job".
func isAPIJSON(file File) (bool, error) {
	text := bytes.TrimSpace(file.Text)
	if len(text) == 0 {
		return false, fmt.Errorf("%s is empty", file.Name)
	} else if text[0] != '{' {
		return false, nil
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(text, &keys); err != nil {
		return false, fmt.Errorf("%s is not valid JSON: %w", file.Name, err)
	}
	return keys["job"] == nil, nil
}

var preamble = regexp.MustCompile(`Error getting job struct: |Error parsing job file from -:\s*|(?m)^(<nil>|:0,0-0): `)

func (v Variables) render(ctx context.Context, nomad string, file File) ([]byte, error) {
	dir, err := os.MkdirTemp("", "nomad-e2e-variables-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	args, names := []string{"job", "run", "-output"}, []string{"stdin:", file.Name + ":"}
	for _, flag := range v.Flags {
		args = append(args, "-var="+flag)
	}
	for i, original := range v.Files {
		clean := filepath.Join(dir, fmt.Sprint(i, ".vars"))
		if err := os.WriteFile(clean, original.Text, 0o600); err != nil {
			return nil, err
		}
		args, names = append(args, "-var-file="+clean), append(names, clean, original.Name)
	}

	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, nomad, append(args, "-")...)
	// Without GOCOVERDIR, a build with Go's coverage would begin its errors with a warning.
	cmd.Env = append(slices.Clone(v.Env), "CHECKPOINT_DISABLE=1", "HOME="+os.Getenv("HOME"), "GOCOVERDIR="+dir)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(file.Text), &stderr
	text, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("reading %s: %w", file.Name, context.Cause(ctx))
	} else if err != nil {
		lines := strings.Split(strings.TrimSpace(strings.NewReplacer(names...).Replace(preamble.ReplaceAllString(stderr.String(), ""))), "\n")
		message := cmp.Or(wording.OneLine(strings.Join(lines[:min(len(lines), 3)], " ")), err.Error())
		if !strings.HasPrefix(message, file.Name) {
			message = file.Name + ": " + message
		}
		return nil, errors.New(message)
	}
	return text, nil
}

// validate checks what HCL's syntax guarantees and JSON's does not.
func validate(job *api.Job) error {
	switch {
	case history.Value(job.ID) == "":
		return errors.New("it has no job with an ID")
	case hasNull(reflect.ValueOf(job)):
		return errors.New("it has a null in place of a block")
	case slices.ContainsFunc(job.TaskGroups, func(g *api.TaskGroup) bool { return g.Name == nil }):
		return errors.New("it has a group with no name")
	}
	return nil
}

func hasNull(v reflect.Value) bool {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if hasNull(v.Field(i)) {
				return true
			}
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			if element.Kind() == reflect.Pointer && element.IsNil() || hasNull(element) {
				return true
			}
		}
	}
	return false
}
