// Package export turns a repro file into a bug report that can be followed with Nomad and a shell alone.
package export

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// ReportName is the report's file in the folder.
const ReportName = "report.md"

const (
	// hostsFolder has each agent's configuration, and runFolder the run's results until the report is written.
	hostsFolder, runFolder = "hosts", ".run"
	// root is where setup.sh keeps the hosts' files.
	root = "/tmp/nomad-report"
)

// run is what one run of a repro file has shown.
type run struct {
	script  *repro.Script
	nomad   release.Binary
	gateway string
	agents  []agent
	result  verdict.Result
	log     *history.Log
}

// agent is one as it was before the first step.
type agent struct {
	name, address string
	server        bool
	version       release.Version
	config        []txtar.File
}

// Write runs a repro file once, and writes the report and the files that it uses into the folder config.Out.
// It returns whether the bug showed.
func Write(config runner.Config, script *repro.Script) (shows bool, err error) {
	dir := config.Path(config.Out)
	if err := checkFolder(dir, script); err != nil {
		return false, err
	}
	config.Out = filepath.Join(dir, runFolder)
	session, err := runner.Open(config.ForRepro(), nil, io.Discard)
	if err != nil {
		return false, err
	}
	r, err := runOnce(session, script)
	err = errors.Join(err, os.RemoveAll(session.Folder()))
	if session.Close(); err != nil {
		return false, err
	}
	files := append(script.CommandFiles(), txtar.File{Name: ReportName, Data: []byte(r.markdown())})
	for _, a := range r.agents {
		files = append(files, a.config...)
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Data, 0o644))
	}
	return r.result.Broke(), err
}

// checkFolder refuses to overwrite anything.
func checkFolder(dir string, script *repro.Script) error {
	names := []string{ReportName, hostsFolder, runFolder}
	for _, file := range script.CommandFiles() {
		if top, _, _ := strings.Cut(filepath.Clean(file.Name), "/"); slices.Contains(names[:3], top) {
			return fmt.Errorf("%s has a file %s, and the report needs that name", script.Path, file.Name)
		}
		names = append(names, file.Name)
	}
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s already holds %s: name another folder, or remove it", dir, name)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func runOnce(session *runner.Session, script *repro.Script) (*run, error) {
	if err := script.Prepare(session); err != nil {
		return nil, err
	}
	script.Public()
	session.ForgetDefects()
	r, c := &run{script: script, nomad: session.Runs[0].Nomad}, script.Case(repro.Name(script.Path), repro.Options{})
	takeSteps := c.Run
	c.Run = func(steps *step.Runner) {
		steps.Must(r.noteCluster(steps.Cluster))
		takeSteps(steps)
	}
	if r.result, r.log = session.Attempt(session.Runs[0], c, nil); !r.result.Verdict.Judged() {
		return nil, fmt.Errorf("there is nothing to report, since the run was %s: %s", r.result.Verdict, report.Headline(r.result))
	}
	return r, nil
}

func (r *run) noteCluster(c *cluster.Cluster) error {
	r.gateway = c.Gateway().String()
	for _, a := range c.Agents() {
		files, err := a.Host.ReadFiles(a.ConfigDir, "*.hcl")
		if err != nil {
			return err
		}
		noted := agent{name: a.Name, address: a.Host.IP().String(), server: a.Server, version: a.Binary().Version}
		for name, text := range files {
			moved := strings.ReplaceAll(string(text), host.Dir+"/", root+"/"+a.Name+"/")
			noted.config = append(noted.config, txtar.File{Name: filepath.Join(hostsFolder, a.Name, name), Data: []byte(moved)})
		}
		slices.SortFunc(noted.config, func(a, b txtar.File) int { return strings.Compare(a.Name, b.Name) })
		r.agents = append(r.agents, noted)
	}
	return nil
}
