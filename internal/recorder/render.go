package recorder

import (
	"bytes"
	"errors"
	"strings"
	"text/template"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var errCannotRender = errors.New("only Nomad can render this template")

// render returns what a template should give now, if it uses nothing but Go's own functions, the task's environment and
// Nomad variables. It shares no code with Nomad's renderer, so the two are independent witnesses.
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
			"nomadVar": func(path string) (map[string]string, error) {
				if items := lookUp(path); items != nil {
					return items, nil
				}
				return nil, errCannotRender // Nomad waits for it, and leaves the file as it is
			},
		}).Parse(*spec.EmbeddedTmpl)
	if err != nil {
		return nil, false
	}
	var out bytes.Buffer
	err = parsed.Execute(&out, nil)
	return out.Bytes(), err == nil
}
