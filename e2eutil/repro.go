package e2eutil

import (
	"io/fs"
	"path"

	"github.com/nomade2e/nomad-e2e/internal/repro"
)

// ReproFiles returns the family Repro, with a scenario for each file in a folder, Markdown aside.
// Jobs get stand-ins for what local hosts lack. A file with a mistake is an error of its own scenario alone.
func ReproFiles(files fs.FS, folder string) Family {
	family := Family{Name: repro.Family}
	entries, err := fs.ReadDir(files, folder)
	if err != nil {
		family.Scenarios = append(family.Scenarios, unreadable(path.Base(folder), err))
	}
	for _, entry := range entries {
		if path.Ext(entry.Name()) != ".md" {
			family.Scenarios = append(family.Scenarios, reproFile(files, path.Join(folder, entry.Name())))
		}
	}
	return family
}

func reproFile(files fs.FS, file string) Scenario {
	name := repro.Name(file)
	text, err := fs.ReadFile(files, file)
	if err != nil {
		return unreadable(name, err)
	}
	script, err := repro.Parse(file, text)
	if err != nil {
		return unreadable(name, err)
	}
	c := script.Case(name, repro.Options{StandIn: true})
	return Scenario{Name: name, Rule: c.Rule, Needs: c.Needs, Run: func(t *T, _ *Cluster) { c.Run(t.steps) }}
}

func unreadable(name string, err error) Scenario {
	return Scenario{Name: name, Rule: "The file can be read.", Run: func(t *T, _ *Cluster) { t.steps.Must(err) }}
}
