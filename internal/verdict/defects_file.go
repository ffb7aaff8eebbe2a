package verdict

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nomade2e/nomad-e2e/internal/cause"
	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// The values are YAML nodes, so that we can tell an empty key from a missing one, and name the line in an error.
type (
	defectsFile struct {
		Format  yaml.Node
		Defects []fileEntry
	}
	fileEntry struct {
		Scenario                                 yaml.Node
		ShowsIn                                  yaml.Node `yaml:"shows_in"`
		Check, Kind, Cause, Job, Agent, Function yaml.Node
		Signs, Says, Releases, Clients, Cgroups  yaml.Node
		Reason, Upstream, Intermittent, Expires  yaml.Node
		Change, Was, Now, Jobs                   yaml.Node
		Effects                                  []fileEffect
	}
	fileEffect struct{ Change, Was, Now yaml.Node }
)

const entryKeys = "scenario, shows_in, check, kind, cause, job, agent, function, signs, says, releases, clients, cgroups, reason, upstream, intermittent, expires, change, was, now, jobs, effects"

// ParseDefects reads a known-defects file. An error in an entry names its line.
func ParseDefects(text []byte, scenarios []string) (Defects, error) {
	file, err := decodeDefects(text)
	if err != nil {
		return nil, err
	}
	if format := file.Format; format.Value != "" && format.Value != "1" {
		return nil, fmt.Errorf("line %d: the format is %q, and this nomad-e2e reads format 1", format.Line, format.Value)
	}
	var defects Defects
	lines := strings.Split(string(userfile.Clean(text)), "\n")
	for i, entry := range file.Defects {
		defect, err := entry.parse(valueReader{lines: lines}, scenarios)
		if err != nil {
			return nil, err
		}
		if err := defect.validate(); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.position(i), err)
		}
		defects = append(defects, defect)
	}
	return defects, nil
}

// decoderErrors rewrite the YAML decoder's errors, which name our Go types, to name the file's keys.
var decoderErrors = []struct {
	pattern *regexp.Regexp
	plain   string
}{
	{regexp.MustCompile(`field (.*) not found in type .*fileEntry`), `unknown key "$1": the keys are ` + entryKeys},
	{regexp.MustCompile(`field (.*) not found in type .*fileEffect`), `unknown key "$1": the keys of an effect are change, was, now`},
	{regexp.MustCompile(`cannot (unmarshal|construct) .*fileEffect`), "effects must be a list, whose items have the keys change, was, now"},
	{regexp.MustCompile(`field (.*) not found in type .*`), `unknown key "$1": the keys are format, defects`},
	{regexp.MustCompile(`mapping key "(.*)" already defined.*`), "$1 is given twice"},
	{regexp.MustCompile(`cannot (unmarshal|construct) .* into \[\].*`), `defects must be a list, with "- " before each entry`},
	{regexp.MustCompile(`cannot (unmarshal|construct) .*fileEntry`), "expected the keys " + entryKeys},
	{regexp.MustCompile(`cannot (unmarshal|construct) .*`), "expected the keys format, defects"},
}

func decodeDefects(text []byte) (file defectsFile, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for found := false; ; {
		var document *defectsFile
		err := decoder.Decode(&document)
		if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
			message := wrong.Errors[0]
			for _, e := range decoderErrors {
				message = e.pattern.ReplaceAllString(message, e.plain)
			}
			return file, errors.New(message)
		}
		switch {
		case errors.Is(err, io.EOF):
			return file, nil
		case err != nil:
			return file, err
		case document != nil && found:
			return file, errors.New(`the file must hold one YAML document, and has a second after a "---"`)
		case document != nil:
			file, found = *document, true
		}
	}
}

func (e fileEntry) position(index int) string {
	var lines []int
	for _, field := range reflect.ValueOf(e).Fields() {
		if node, _ := field.Interface().(yaml.Node); node.Line > 0 {
			lines = append(lines, node.Line)
		}
	}
	if lines == nil {
		return fmt.Sprint("entry ", index+1)
	}
	return fmt.Sprint("line ", slices.Min(lines))
}

func (e fileEntry) parse(r valueReader, scenarios []string) (d Defect, err error) {
	isScenario := func(name string) error {
		if scenarios != nil && name != AnyScenario && !slices.Contains(scenarios, name) {
			return fmt.Errorf("there is none named %q (nomad-e2e list shows them)", name)
		}
		return nil
	}
	isPattern := func(pattern string) error {
		_, err := path.Match(pattern, "")
		return err
	}
	if !e.Change.IsZero() || !e.Was.IsZero() || !e.Now.IsZero() || e.Effects != nil {
		for _, s := range append([]fileEffect{{e.Change, e.Was, e.Now}}, e.Effects...) {
			d.Shifts = append(d.Shifts, compare.Shifts{Aspect: r.text("change", s.Change, oneOf(compare.Aspects())), Was: r.list("was", s.Was, nil), Now: r.list("now", s.Now, nil)})
		}
	}
	if d.ChangedJobs = r.list("jobs", e.Jobs, nil); d.Shifts != nil && e.Scenario.Kind == yaml.SequenceNode {
		d.Scenario, d.ShowsIn = AnyScenario, r.list("scenario", e.Scenario, isScenario)
	} else {
		d.Scenario, d.ShowsIn = r.text("scenario", e.Scenario, isScenario), r.list("shows_in", e.ShowsIn, isScenario)
	}
	d.Checks = r.list("check", e.Check, nil)
	d.Kinds = r.list("kind", e.Kind, nil)
	d.Cause = r.text("cause", e.Cause, oneOf(cause.Names()))
	d.Job, d.Agent = r.text("job", e.Job, isPattern), r.text("agent", e.Agent, isPattern)
	d.Function = r.text("function", e.Function, nil)
	d.Signs = r.list("signs", e.Signs, oneOf(invariant.Signs))
	d.Releases, d.Clients = r.versions("releases", e.Releases), r.versions("clients", e.Clients)
	d.Cgroups = r.text("cgroups", e.Cgroups, oneOf([]string{"1", "2"}))
	r.text("expires", e.Expires, func(text string) (err error) {
		if d.Expires, err = time.Parse(time.DateOnly, text); err != nil {
			return fmt.Errorf("%q is not a date of the form 2027-03-31", text)
		}
		return nil
	})
	d.Reason, d.Upstream, d.Says = r.optional("reason", e.Reason, nil), r.optional("upstream", e.Upstream, nil), r.optional("says", e.Says, nil)
	r.optional("intermittent", e.Intermittent, func(text string) error {
		if e.Intermittent.Decode(&d.Intermittent) != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	})
	// An entry that accepts "unsupported" must not be reported as fixed when its scenario runs.
	d.Intermittent = d.Intermittent || d.hasCheck(UnsupportedCheck)
	return d, r.err
}

func oneOf(names []string) func(string) error {
	return func(name string) error {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%q is none of %s", name, strings.Join(names, ", "))
		}
		return nil
	}
}

func (d Defect) validate() error {
	switch {
	case d.Scenario == "":
		return errors.New("the entry has no scenario")
	case d.Reason == "":
		return errors.New("the entry has no reason")
	case slices.ContainsFunc(d.Shifts, func(s compare.Shifts) bool { return s.Aspect == "" || s.Was == nil && s.Now == nil }):
		return errors.New("change goes with was, now or both")
	case d.ChangedJobs != nil && d.Shifts == nil:
		return errors.New("jobs goes with change; for a violation, the key is job")
	case d.Shifts != nil && (len(d.Checks)+len(d.Kinds)+len(d.Signs) > 0 || cmp.Or(d.Cause, d.Job, d.Agent, d.Function, d.Says, d.Clients.String(), d.Cgroups) != ""):
		return errors.New("an entry with change accepts no violation, and takes no key that is about one")
	case d.Scenario == AnyScenario && d.Checks == nil && d.Shifts == nil:
		return errors.New("an entry for every scenario must name a check")
	case slices.Contains(d.Checks, OwnChecks) && d.Cause == "":
		return errors.New("check: own goes with a cause")
	case d.ShowsIn != nil && d.Scenario != AnyScenario:
		return errors.New(`shows_in goes with scenario: "*"`)
	case d.Says != "" && (d.Kinds != nil || cmp.Or(d.Cause, d.Job, d.Agent, d.Function) != ""):
		return errors.New("says does not go with kind, cause, job, agent or function")
	case d.Signs != nil && d.Says == "" && d.Kinds == nil:
		return errors.New("an entry with signs must have says too, or a kind")
	case d.Function != "" && !slices.Contains(d.Checks, "no-panic"):
		return errors.New("function goes with check: no-panic")
	case d.Function != "" && len(d.Checks) > 1 && d.Cause == "":
		return errors.New("function narrows only no-panic: give the other checks a cause, or an entry of their own")
	}
	// Only invariants declare their kinds, so we cannot check an entry that names a scenario's own check.
	var kinds []string
	for _, check := range d.Checks {
		i, ok := invariant.Named(check)
		if !ok {
			return nil
		}
		kinds = append(kinds, i.Kinds...)
	}
	for _, kind := range d.Kinds {
		if kinds != nil && !slices.Contains(kinds, kind) {
			return fmt.Errorf("kind: %w", oneOf(kinds)(kind))
		}
	}
	return nil
}

// valueReader reads the values of an entry, and keeps the first error.
type valueReader struct {
	lines []string
	err   error
}

// tagged reports whether YAML read the start of a value as a tag, and dropped it. The decoder does not record a lone
// "!", so we look at the source line.
func (r *valueReader) tagged(node yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return node.Tag != "!!str"
	}
	line := []rune(r.lines[min(node.Line, len(r.lines))-1])
	return node.Column <= len(line) && line[node.Column-1] == '!'
}

func (r *valueReader) fail(key string, node yaml.Node, err error) {
	if r.err == nil && err != nil {
		r.err = fmt.Errorf("line %d: %s: %w", node.Line, key, err)
	}
}

// text reads a key that may be missing. An empty value is an error, as the entry would accept more than was meant.
func (r *valueReader) text(key string, node yaml.Node, check func(string) error) string {
	if node.IsZero() {
		return ""
	} else if node.Alias != nil {
		node = *node.Alias
	}
	value := strings.TrimSpace(node.Value)
	switch {
	case r.tagged(node) && key != "reason" && key != "upstream":
		r.fail(key, node, errors.New("YAML takes the ! for the start of a tag, and drops it: put the value in quotes"))
	case node.ShortTag() == "!!null":
		r.fail(key, node, errors.New("it is empty: give it a value, in quotes if that begins with # or a symbol, or leave the key out"))
	case value == "":
		r.fail(key, node, errors.New("it must be text"))
	case check != nil:
		r.fail(key, node, check(value))
	}
	return value
}

func (r *valueReader) versions(key string, node yaml.Node) (versions release.Range) {
	r.text(key, node, func(text string) (err error) {
		versions, err = release.ParseRange(text)
		return err
	})
	return versions
}

// optional is like text, but allows an empty value. It is for keys that do not narrow an entry.
func (r *valueReader) optional(key string, node yaml.Node, check func(string) error) string {
	if node.ShortTag() == "!!null" {
		return ""
	}
	return r.text(key, node, check)
}

// list is like text, but reads one name or a list of names.
func (r *valueReader) list(key string, node yaml.Node, check func(string) error) (names []string) {
	if node.Alias != nil {
		node = *node.Alias
	}
	if node.IsZero() {
		return nil
	} else if node.Kind != yaml.SequenceNode {
		return []string{r.text(key, node, check)}
	}
	for _, item := range node.Content {
		if item.Kind == yaml.ScalarNode || item.Alias != nil {
			names = append(names, r.text(key, *item, check))
		}
	}
	if len(names) == 0 && key != "signs" || len(names) < len(node.Content) {
		r.fail(key, node, errors.New("the list must hold names"))
	}
	return names
}
