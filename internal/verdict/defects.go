package verdict

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// AnyScenario stands for all scenarios, for a defect that an invariant can meet in any of them.
const AnyScenario = "*"

// Defect is an entry of a known-defects file.
type Defect struct {
	Scenario string
	// Checks is empty for an entry that accepts whatever happens in the scenario.
	Checks   []string
	Releases release.Range
	Note
	// Intermittent says that the defect does not show every time.
	Intermittent bool
	// Expires is the last day on which the entry counts.
	Expires time.Time
	// Says and Signs recognise the defect in what the explorer finds: a part of the message, and some of the circumstances.
	Says  string
	Signs []string
	// Users says that the entry is from the user's own file.
	Users bool
}

// Defects is a list of entries.
type Defects []Defect

// LoadDefects returns our own list, and the user's file if path names one.
// scenarios are the names that the user's may use; nil allows any.
func LoadDefects(path string, scenarios []string) (Defects, error) {
	ours, err := ParseDefects(nomade2e.KnownDefects, nil)
	if err != nil {
		return nil, fmt.Errorf("testdata/known-defects.yaml: %w", err)
	}
	if path == "" {
		return ours, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the known-defects file: %w", err)
	}
	users, err := ParseDefects(text, scenarios)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i := range users {
		users[i].Users = true
	}
	return append(users, ours...), nil
}

// Expired says whether the entry's last day is over.
func (d Defect) Expired() bool {
	return !d.Expires.IsZero() && time.Now().After(d.Expires.AddDate(0, 0, 1))
}

// For returns the entries in force for a scenario on a release.
func (ds Defects) For(scenario string, v release.Version) Defects {
	return slices.DeleteFunc(slices.Clone(ds), func(d Defect) bool { return !d.isAbout(scenario, v) || d.Expired() })
}

func (d Defect) isAbout(scenario string, v release.Version) bool {
	return (d.Scenario == scenario || d.Scenario == AnyScenario) && d.Releases.Contains(v)
}

func (d Defect) covers(check string) bool {
	return len(d.Checks) == 0 || slices.Contains(d.Checks, check)
}

func (ds Defects) covering(check string) *Defect {
	if i := slices.IndexFunc(ds, func(d Defect) bool { return d.covers(check) }); i >= 0 {
		return &ds[i]
	}
	return nil
}

// resembling returns an entry, of any scenario, that recognises a violation.
func (ds Defects) resembling(v Violation, nomad release.Version) *Defect {
	for i, d := range ds {
		if d.Says != "" && d.Releases.Contains(nomad) && !d.Expired() && d.covers(v.Check) && strings.Contains(v.Message, d.Says) &&
			!slices.ContainsFunc(d.Signs, func(sign string) bool { return !slices.Contains(v.Signs, sign) }) {
			return &ds[i]
		}
	}
	return nil
}

// ParseDefects reads a known-defects file. Every error in what it says names its line.
func ParseDefects(text []byte, scenarios []string) (Defects, error) {
	root, err := onlyDocument(text)
	if root == nil {
		return nil, err
	}
	top, err := fieldsOf(root, "format", "defects")
	if err != nil {
		return nil, err
	}
	if format := top["format"]; format != nil && format.Value != "1" {
		return nil, atLine(format, "the format is %q, and this nomad-e2e reads format 1", format.Value)
	}
	list := top["defects"]
	if list == nil {
		return nil, nil
	}
	if list.Kind != yaml.SequenceNode {
		return nil, atLine(list, "defects must be a list, with \"- \" before each entry")
	}
	var defects Defects
	for _, entry := range list.Content {
		defect, err := parseDefect(entry, scenarios)
		if err != nil {
			return nil, err
		}
		defects = append(defects, defect)
	}
	return defects, nil
}

// onlyDocument returns the one YAML document that is not empty, or nil.
func onlyDocument(text []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, atLine(&document, "the file must hold one YAML document")
		default:
			root = document.Content[0]
		}
	}
}

func parseDefect(entry *yaml.Node, scenarios []string) (d Defect, err error) {
	keys := []string{"scenario", "check", "releases", "reason", "upstream", "intermittent", "expires", "says", "signs"}
	fields, err := fieldsOf(entry, keys...)
	if err != nil {
		return d, err
	}
	for _, required := range []string{"scenario", "reason"} {
		if fields[required] == nil {
			return d, atLine(entry, "the entry has no %s", required)
		}
	}
	for _, key := range keys {
		node := fields[key]
		if node == nil {
			continue
		}
		value := strings.TrimSpace(node.Value)
		switch {
		case key == "check" && node.Kind == yaml.SequenceNode:
			// An empty list would accept every check.
			if node.Decode(&d.Checks) != nil || len(d.Checks) == 0 || slices.Contains(d.Checks, "") {
				err = errors.New("the list must hold the names of checks")
			}
		case key == "signs":
			if node.Decode(&d.Signs) != nil || slices.ContainsFunc(d.Signs, func(sign string) bool { return !slices.Contains(invariant.Signs, sign) }) {
				err = fmt.Errorf("it must be a list of some of %s", strings.Join(invariant.Signs, ", "))
			}
		case value == "":
			err = errors.New("it must be text")
		case key == "scenario":
			if d.Scenario = value; scenarios != nil && value != AnyScenario && !slices.Contains(scenarios, value) {
				err = fmt.Errorf("there is none named %q (nomad-e2e list shows them)", value)
			}
		case key == "check":
			d.Checks = []string{value}
		case key == "releases":
			d.Releases, err = release.ParseRange(value)
		case key == "reason":
			d.Reason = value
		case key == "says":
			d.Says = value
		case key == "upstream":
			d.Upstream = value
		case key == "intermittent":
			if node.Decode(&d.Intermittent) != nil {
				err = fmt.Errorf("%q is neither true nor false", value)
			}
		case key == "expires":
			if d.Expires, err = time.Parse(time.DateOnly, value); err != nil {
				err = fmt.Errorf("%q is not a date of the form 2027-03-31", value)
			}
		}
		if err != nil {
			return d, atLine(node, "%s: %v", key, err)
		}
	}
	if d.Signs != nil && d.Says == "" {
		return d, atLine(entry, "an entry with signs must have says too")
	}
	if d.Scenario == AnyScenario && len(d.Checks) == 0 {
		return d, atLine(entry, "an entry for every scenario must name a check")
	}
	// None of these can be expected to show in any one run.
	d.Intermittent = d.Intermittent || d.Scenario == AnyScenario || d.covers(UnsupportedCheck)
	return d, nil
}

// fieldsOf returns a mapping's values that are not empty, by key.
func fieldsOf(mapping *yaml.Node, allowed ...string) (map[string]*yaml.Node, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, atLine(mapping, "expected the keys %s", strings.Join(allowed, ", "))
	}
	fields := map[string]*yaml.Node{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if value.Alias != nil {
			value = value.Alias
		}
		switch {
		case !slices.Contains(allowed, key.Value):
			return nil, atLine(key, "unknown key %q: the keys are %s", key.Value, strings.Join(allowed, ", "))
		case fields[key.Value] != nil:
			return nil, atLine(key, "%s is given twice", key.Value)
		case value.Tag != "!!null":
			fields[key.Value] = value
		}
	}
	return fields, nil
}

func atLine(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}
