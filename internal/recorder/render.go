package recorder

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"text/template"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var errCannotRender = errors.New("only Nomad can render this template")

// item is an item of a variable, as Nomad's docs describe it to a template.
type item struct{ Key, Value string }

func (i item) String() string { return i.Value }

// render returns what a template should give now, if it uses nothing but Go's own functions, a few for text, the task's
// environment and Nomad variables. It shares no code with Nomad's renderer, so the two are independent witnesses.
func (t inspectedTask) render(spec *api.Template) (text []byte, ok bool) {
	if history.Value(spec.EmbeddedTmpl) == "" {
		return nil, false
	}
	lookUp := func(path string) map[string]string {
		return t.itemsOf(history.VariableKey{Namespace: t.alloc.Namespace, Path: path})
	}
	parsed, err := template.New("").Delims(history.Value(spec.LeftDelim), history.Value(spec.RightDelim)).
		Option("missingkey=error"). // Nomad's variables have methods, such as .Keys, that a map lacks
		Funcs(template.FuncMap{
			"env": func(name string) (string, error) {
				// Others can be a node's attributes, or be set by another template or the task itself.
				if value, set := t.Env[name]; set && runtimeVariable.MatchString(name) || set && strings.HasPrefix(name, "NOMAD_META_") {
					return value, nil
				}
				return "", errCannotRender
			},
			"nomadVar": func(path string) (map[string]item, error) {
				items := map[string]item{}
				for key, value := range lookUp(path) {
					items[key] = item{key, value}
				}
				if len(items) == 0 {
					return nil, errCannotRender // Nomad waits for it, and leaves the file as it is
				}
				return items, nil
			},
			"parseInt":  func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) },
			"toLower":   strings.ToLower,
			"toUpper":   strings.ToUpper,
			"trimSpace": strings.TrimSpace,
		}).Parse(*spec.EmbeddedTmpl)
	if err != nil {
		return nil, false
	}
	var out bytes.Buffer
	err = parsed.Execute(&out, nil)
	return out.Bytes(), err == nil
}
