package cluster

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// findAgent lists the processes that have the configuration folder for an argument. The brackets leave grep itself out.
const findAgent = `grep -lsxz "$CONFIG_DIR[/]*" /proc/[0-9]*/cmdline; true`

var digits = regexp.MustCompile(`\d+`)

// shellCommands matches the scripts that may do what only Nomad otherwise does. The invariants must know of those.
var shellCommands = map[history.CommandKind]*regexp.Regexp{
	history.UnknownCommand: regexp.MustCompile(`(^|[^\w/])nomad\s|\$\{?NOMAD\b|4646|/v1/|\.db\b|client-id`),
	history.KillProcess:    regexp.MustCompile(`\b(p?kill|killall)\b|\bdocker\b.*\b(stop|rm|restart|pause)\b`),
	history.AlterHost:      regexp.MustCompile(`\b(umount|rm|mv|ip|iptables|nft)\s`),
	history.ShellCommand:   regexp.MustCompile(``),
}

// Shell runs a user's script on the agent's host. There, nomad is the agent's own binary, @DIR@ is
// what it is in the agent's configuration, and DATA_DIR, CONFIG_DIR and, while it has one, AGENT_PID are set.
// With ACLs, so is NOMAD_TOKEN.
func (a *Agent) Shell(ctx context.Context, script string) (string, error) {
	env, err := a.coverageEnv(a.Binary())
	if err != nil {
		return "", err
	}
	env = append(env, "DATA_DIR="+a.DataDir, "CONFIG_DIR="+a.ConfigDir, "NOMAD="+a.Binary().Path)
	if token := a.Cluster.Token; token != "" {
		env = append(env, "NOMAD_TOKEN="+token)
	}
	found, err := a.Host.Run(ctx, findAgent, env...)
	if err != nil {
		// Not wrapped, or the caller would take it for the script's exit status.
		return "", fmt.Errorf("looking for the agent's process: %s", err.Error())
	}
	var pids []int
	for _, text := range digits.FindAllString(found, -1) {
		pid, _ := strconv.Atoi(text) // it is a PID
		pids = append(pids, pid)
	}
	if len(pids) > 0 {
		// Any other is a child that has yet to exec.
		env = append(env, "AGENT_PID="+strconv.Itoa(slices.Min(pids)))
	}
	defer a.RecordScript(script)()
	return a.Host.Run(ctx, `nomad() { "$NOMAD" "$@"; }; `+strings.ReplaceAll(script, "@DIR@", host.Dir+"/extra"), env...)
}

// RecordScript notes that a user's script begins on the host. Whatever it does is over when the result is called.
func (a *Agent) RecordScript(script string) (done func()) {
	var ends []func()
	for kind, pattern := range shellCommands {
		if pattern.MatchString(script) {
			ends = append(ends, a.recordCommand(kind))
		}
	}
	return func() {
		for _, end := range ends {
			end()
		}
	}
}

// KillProcess kills a process on the agent's host, and tells the history that a step has done so.
func (a *Agent) KillProcess(ctx context.Context, pid int) error {
	defer a.recordCommand(history.KillProcess)()
	_, err := a.Host.Run(ctx, fmt.Sprint("kill -9 ", pid))
	return err
}

// recordCommand notes that a command on the host begins. Whatever it does is over when the result is called.
func (a *Agent) recordCommand(kind history.CommandKind) (done func()) {
	command := &history.Command{Kind: kind, ID: a.Name, Acknowledged: true}
	return a.Cluster.Journal.BeginCommand(command)
}
