package redact

import (
	"embed"
	"io/fs"
	"reflect"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"

	nomade2e "github.com/nomade2e/nomad-e2e"
)

// vocabulary is published text, which cannot be secret.
type vocabulary struct {
	text   string
	ngrams ngrams
	words  map[string]bool
}

// commonWords occur in repro files, Nomad's commands and logs, and shell errors, but not in our own files.
const commonWords = `AGENT_PID DATA_DIR CONFIG_DIR servers resume reboot leader initializing disconnected
dispatch inspect history promote revert restart signal operator scheduler snapshot namespace apply delete members
verbose json force purge output address token true false extra hostname docker connect job_id panicked
directory permission denied syntax invalid option string number`

// ours holds our own jobs and repro files, and the names of a jobspec's fields.
var ours = sync.OnceValue(func() vocabulary {
	var text strings.Builder
	text.WriteString(commonWords)
	for _, files := range []embed.FS{nomade2e.Jobs, nomade2e.Repros} {
		_ = fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, _ error) error { // embedded files always read
			content, _ := files.ReadFile(path)
			text.WriteString("\n" + string(content))
			return nil
		})
	}
	writeFieldNames(&text, reflect.TypeFor[api.Job](), map[reflect.Type]bool{})

	v := vocabulary{text: text.String(), ngrams: ngrams{}, words: map[string]bool{}}
	v.ngrams.add(v.text, nil)
	for _, w := range word.FindAllString(v.text, -1) {
		v.words[strings.ToLower(w)] = true
	}
	return v
})

// IsOurs reports whether a text comes from our own jobs or repro files.
func IsOurs(text string) bool { return strings.Contains(ours().text, text) }

func writeFieldNames(text *strings.Builder, t reflect.Type, seen map[reflect.Type]bool) {
	switch {
	case seen[t]:
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		writeFieldNames(text, t.Elem(), seen)
	case t.Kind() == reflect.Struct:
		seen[t] = true
		for field := range t.Fields() {
			inHCL, _, _ := strings.Cut(field.Tag.Get("hcl"), ",")
			text.WriteString("\n" + field.Name + " " + inHCL)
			writeFieldNames(text, field.Type, seen)
		}
	}
}
