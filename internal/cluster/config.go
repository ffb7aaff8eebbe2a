package cluster

import (
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// What every client offers.
const (
	CPU       = 2000
	MemoryMB  = 2000
	NodeClass = "e2e"
)

// IsLarge reports whether an amount of CPU or memory is meant as a share of a client: see Needs.Fills.
func IsLarge(amount int) bool { return 4*amount >= min(CPU, MemoryMB) }

// Volumes are the host volumes of every client.
var Volumes = []string{"aaa", "bbb"}

//go:embed agent.hcl.tmpl
var agentTemplateText string

var agentTemplate = template.Must(template.New("agent").Parse(agentTemplateText))

// configure writes an agent's configuration folder, and makes its volumes.
func (c *Cluster) configure(a *Agent, h *host.Local, extra string) error {
	var text strings.Builder
	err := agentTemplate.Execute(&text, struct {
		*Agent
		Heartbeats
		Servers                            []*Agent
		Volumes                            []string
		Dir, Interface, Busybox, NodeClass string
		CNIPath, PauseImage                string
		CPU, MemoryMB                      int
	}{a, c.heartbeats, c.Servers, Volumes, host.Dir, host.Interface, sandbox.Busybox, NodeClass, runtimes.CNIPath(), runtimes.PauseImage, CPU, MemoryMB})
	if err != nil {
		return err
	}
	// Nomad merges the files in the order of their names.
	files := map[string]string{"config/agent.hcl": text.String()}
	folders := []string{"extra"}
	if extra != "" {
		files["config/extra.hcl"] = strings.ReplaceAll(extra, "@DIR@", host.Dir+"/extra")
	}
	if !a.Server {
		for _, volume := range Volumes {
			folders = append(folders, "volumes/"+volume)
			files[fmt.Sprintf("volumes/%s/name", volume)] = volume + "\n"
		}
	}
	for _, folder := range folders {
		if err := h.MakeDir(folder); err != nil {
			return err
		}
	}
	for name, content := range files {
		if err := h.WriteFile(name, []byte(content)); err != nil {
			return err
		}
	}
	return nil
}
