package standin

import (
	"cmp"
	"fmt"
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	nomade2e "github.com/nomade2e/nomad-e2e"
	csiplugin "github.com/nomade2e/nomad-e2e/internal/csi"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

const (
	csi = "csi"
	// digestEnv marks a stand-in, and holds the digest of the values that it replaces.
	digestEnv = "STAND_IN"
)

var script, _ = nomade2e.Jobs.ReadFile("testdata/jobs/task.sh") // it is compiled in

func isStandIn(task *api.Task) bool { return task.Env[digestEnv] != "" }

func (p *part) task(task *api.Task, group *api.TaskGroup, batch bool) {
	task.Constraints = p.constraints(task.Constraints)
	before := len(p.missing)
	p.needsOf(task, group)
	if !isStandIn(task) && (p.everyTask || len(p.missing) > before) {
		p.standIn(task, runsToCompletion(task, group, batch))
		// A client gives a group its CSI volumes only if some task could mount them.
		if p.has.CSI && len(history.CSIRequests(group)) > 0 {
			task.Driver = "exec"
		}
	}
}

// needsOf notes what keeps the task's own program from running here.
func (p *part) needsOf(task *api.Task, group *api.TaskGroup) {
	command, _ := task.Config["command"].(string)
	switch {
	case task.Driver == "raw_exec", task.Driver == "", task.Driver == "docker" && p.has.Docker:
	case task.Driver != "exec":
		p.lacks("the %s driver", task.Driver)
	case !isRoot():
		p.lacks("root, for the exec driver")
	case command != sandbox.Busybox:
		// Leave a command that does not exist: the job may be meant to fail.
		if _, err := exec.LookPath(command); err == nil {
			p.lacks("%s, where the exec driver has only %s", command, sandbox.Busybox)
		}
	}
	if task.User != "" && task.Driver != "docker" {
		if _, err := user.Lookup(task.User); err != nil {
			p.lacks("the user %s", task.User)
		} else if !isRoot() {
			p.lacks("root, to run as %s", task.User)
		}
	}
	for _, template := range task.Templates {
		if source := ServiceReadBy(template); source != "" {
			p.lacks("%s for the template %s", source, history.Value(template.DestPath))
		}
	}
	if task.Vault != nil {
		p.lacks("Vault")
	}
	task.Consul = p.consul(task.Consul)
	for _, identity := range task.Identities {
		if strings.HasPrefix(identity.Name, "consul") {
			p.lacks("Consul for the identity %s", identity.Name)
		}
	}
	for _, secret := range task.Secrets {
		if secret.Provider != "nomad" {
			p.lacks("the secrets provider %s", secret.Provider)
		}
	}
	// Every host can download from its own agent.
	ownAgent := fmt.Sprintf("http://127.0.0.1:%d/", host.HTTPPort)
	if slices.ContainsFunc(task.Artifacts, func(a *api.TaskArtifact) bool { return !strings.HasPrefix(history.Value(a.GetterSource), ownAgent) }) {
		p.lacks("a network, to download an artifact")
	}
	for _, mount := range task.VolumeMounts {
		if history.Value(group.Volumes[history.Value(mount.Volume)]).Type == csi && !p.has.CSI {
			p.lacks("a CSI plugin, to mount %s", history.Value(mount.Volume))
		}
	}
	if task.CSIPluginConfig != nil && (task.Driver != "docker" || !p.has.Docker) && task.Config["command"] != host.BinDir+"/"+csiplugin.Program {
		p.lacks("a container, to be a CSI plugin")
	}
	if task.Kind != "" {
		p.lacks("Consul Connect")
	}
	resources := history.Value(task.Resources)
	for _, device := range resources.Devices {
		p.lacks("the device %s", device.Name)
	}
	if resources.NUMA != nil || task.Schedule != nil {
		p.lacks("Nomad Enterprise")
	}
	if slices.ContainsFunc(resources.Networks, func(n *api.NetworkResource) bool { return n.Mode != "" && n.Mode != "host" }) {
		p.lacks("a network of its own")
	}
}

var (
	// These match a function, and not a field (.key) or a variable ($key).
	readsConsul     = regexp.MustCompile(`(^|[^\w.$])(key|keyExists|keyOrDefault|ls|safeLs|tree|safeTree|service|services|connect|node|nodes|datacenters|peerings|partitions|exportedServices|caLeaf|caRoots)\b`)
	readsVault      = regexp.MustCompile(`(^|[^\w.$])(secret|secrets|pkiCert)\b`)
	stringOrComment = regexp.MustCompile("(?s)\"(\\\\.|[^\"\\\\])*\"|`[^`]*`|/\\*.*?\\*/")
)

// ServiceReadBy returns "Consul", "Vault" or "".
func ServiceReadBy(template *api.Template) string {
	left, right := cmp.Or(history.Value(template.LeftDelim), "{{"), cmp.Or(history.Value(template.RightDelim), "}}")
	for _, rest := range strings.Split(history.Value(template.EmbeddedTmpl), left)[1:] {
		action, _, _ := strings.Cut(rest, right)
		switch action = stringOrComment.ReplaceAllString(action, " "); {
		case readsConsul.MatchString(action):
			return "Consul"
		case readsVault.MatchString(action):
			return "Vault"
		}
	}
	return ""
}

// runsToCompletion reports whether Nomad waits for the task to exit.
func runsToCompletion(task *api.Task, group *api.TaskGroup, batch bool) bool {
	if lifecycle := history.Value(task.Lifecycle); lifecycle.Hook != "" {
		return !lifecycle.Sidecar || lifecycle.Hook == api.TaskLifecycleHookPoststop
	}
	return batch && (task.Leader || !slices.ContainsFunc(group.Tasks, func(t *api.Task) bool { return t.Leader }))
}

// standIn replaces a task with our own. It uses raw_exec even as root: exec could mount volumes, but on older releases it
// needs 400 MB, which may exceed the task's memory limit.
func (p *part) standIn(task *api.Task, once bool) {
	// Do not report the values of config and env, which may be secrets.
	if image, ok := task.Config["image"].(string); ok {
		p.dropDestructive([]any{task.Driver, task.Config}, "%s image %s", task.Driver, image)
	} else {
		p.dropDestructive([]any{task.Driver, task.Config}, "%s config", task.Driver)
	}
	if len(task.Env) > 0 {
		p.dropDestructive(task.Env, "env")
	}
	if task.User != "" {
		p.dropDestructive(task.User, "user %s", task.User)
	}
	for _, template := range task.Templates {
		template.Canonicalize() // so that an explicit default has the same digest
		p.dropDestructive(template, "template %s", *template.DestPath)
	}
	for _, artifact := range task.Artifacts {
		p.dropDestructive(artifact, "artifact")
	}
	for _, mount := range task.VolumeMounts {
		mount.Canonicalize()
		p.dropDestructive(mount, "mount of %s", history.Value(mount.Volume))
	}
	for _, secret := range task.Secrets {
		p.dropDestructive(secret, "secret %s", secret.Name)
	}
	for _, identity := range task.Identities {
		p.dropDestructive(identity, "identity %s", identity.Name)
	}
	if task.Vault != nil {
		task.Vault.Canonicalize()
		p.dropDestructive(task.Vault, "vault block")
	}
	if task.CSIPluginConfig != nil {
		p.dropDestructive(task.CSIPluginConfig, "csi_plugin")
	}
	if resources := task.Resources; resources != nil {
		for _, device := range resources.Devices {
			p.dropDestructive(device, "device %s, and its limits on placement", device.Name)
		}
		if resources.NUMA != nil {
			p.dropDestructive(resources.NUMA, "numa")
		}
		resources.Devices, resources.NUMA = nil, nil
		p.networks(resources.Networks, false)
	}
	if task.Schedule != nil {
		p.drop(task.Schedule, "schedule")
	}
	// Our script handles only INT and TERM. Any other signal would fail it or be ignored.
	if task.KillSignal != "" {
		p.drop(task.KillSignal, "kill_signal")
	}
	for _, action := range task.Actions {
		p.drop(action, "action %s", action.Name)
	}

	task.Driver, task.User, task.Kind, task.KillSignal = "raw_exec", "", "", ""
	task.Templates, task.Artifacts, task.VolumeMounts, task.Secrets, task.Identities = nil, nil, nil, nil, nil
	task.Vault, task.CSIPluginConfig, task.Schedule, task.Actions = nil, nil, nil, nil
	task.Config = map[string]any{"command": sandbox.Busybox, "args": []string{"sh", "-c", string(script)}}
	task.Env = map[string]string{digestEnv: digest(p.destructive)}
	if once {
		task.Env["ONCE"] = "1"
	}
}
