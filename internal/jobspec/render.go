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

// ReadFile reads a File.
func ReadFile(name string) (File, error) {
	text, err := userfile.Read(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return File{}, fmt.Errorf("%s: %w", name, pathErr.Err)
	} else if err != nil {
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

// NewVariables takes -var and -var-file, and NOMAD_VAR_name from an environment.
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

// Conceal takes the variables' values, and their defaults in some jobspecs, out of a message.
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
		text.HideFile("defaults.hcl", defaultsIn(file))
	}
	return text.Scrub(message)
}

// defaultsIn returns the lines of a jobspec that give its variables their defaults.
func defaultsIn(file File) (lines []byte) {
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

// declaredIn returns the variables without the flags that a jobspec does not declare and one of some
// others does. The CLI takes one jobspec at a time, and refuses such a flag.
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

// Render has a release's own CLI turn a jobspec into a job, as `nomad job run` would in the working
// folder. A server would not do: it reads no files, and before 1.6 it ignores variables.
// The variables are shared with the jobspecs in others.
func Render(ctx context.Context, nomad string, file File, variables Variables, others []File) (*api.Job, error) {
	text, isJSON, err := apiJSON(file)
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
	if err := wellFormed(job); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	return job, nil
}

// apiJSON tells a job as the API takes it from one in HCL's own JSON syntax, whose key is "job".
func apiJSON(file File) (text []byte, is bool, err error) {
	text = bytes.TrimSpace(file.Text)
	if len(text) == 0 {
		return nil, false, fmt.Errorf("%s is empty", file.Name)
	} else if text[0] != '{' {
		return nil, false, nil
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(text, &keys); err != nil {
		return nil, false, fmt.Errorf("%s is not valid JSON: %w", file.Name, err)
	}
	return text, keys["job"] == nil, nil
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
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, nomad, append(args, "-")...)
	cmd.Env = append(slices.Clone(v.Env), "CHECKPOINT_DISABLE=1", "HOME="+os.Getenv("HOME"))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(file.Text), &complaint
	text, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("reading %s: %w", file.Name, context.Cause(ctx))
	} else if err != nil {
		lines := strings.Split(strings.TrimSpace(strings.NewReplacer(names...).Replace(preamble.ReplaceAllString(complaint.String(), ""))), "\n")
		message := cmp.Or(wording.OneLine(strings.Join(lines[:min(len(lines), 3)], " ")), err.Error())
		if !strings.HasPrefix(message, file.Name) {
			message = file.Name + ": " + message
		}
		return nil, errors.New(message)
	}
	return text, nil
}

// wellFormed checks what HCL's syntax ensures and JSON's does not.
func wellFormed(job *api.Job) error {
	if job.ID == nil || *job.ID == "" {
		return errors.New("it has no job with an ID")
	}
	if hasNull(reflect.ValueOf(job)) {
		return errors.New("it has a null in place of a block")
	}
	if slices.ContainsFunc(job.TaskGroups, func(g *api.TaskGroup) bool { return g.Name == nil }) {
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
