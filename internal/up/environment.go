package up

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/apiproxy"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// environment is how a command reaches the cluster.
type environment struct {
	variables []string
	servers   []io.Closer
}

func (e *environment) close() {
	for _, server := range e.servers {
		_ = server.Close() // it only closes sockets
	}
}

// newEnvironment puts "nomad" and "on" on PATH, and sets NOMAD_ADDR. The caller must call close, also after an error.
func newEnvironment(steps *step.Runner, o Options, recorded bool, console io.Writer) (*environment, error) {
	c := steps.Cluster
	e, address, notice := &environment{variables: c.CoverageEnv()}, c.API().Address(), ""
	if recorded || o.StandIn {
		// It listens on the cluster's own network, so that NOMAD_ADDR works on the hosts too.
		proxy, err := apiproxy.Start(c.Gateway(), address, steps.Journal, func(job *api.Job) (bool, error) {
			steps.Text.Job(job)
			return o.StandIn && steps.UseStandIns(job, func(note string) { fmt.Fprintln(console, note) }), nil
		}, nil)
		if err != nil {
			return e, err
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if e.servers, address = append(e.servers, proxy), proxy.Address; err != nil {
			return e, err
		}
		e.servers = append(e.servers, listener)
		go recordScripts(steps, listener)
		notice = fmt.Sprintf(`notice() { printf '%%s\n' "$*" | tr '\n' ' ' | { cat; echo; } | %s nc 127.0.0.1 %d; }`, sandbox.Busybox, listener.Addr().(*net.TCPAddr).Port)
	}
	script, err := onScript(steps, notice)
	if o.Upstream {
		// Upstream's older packages skip themselves without the first, and take the CLI's hints for rows of its tables.
		e.variables, err = append(e.variables, "NOMAD_E2E=1", "NOMAD_CLI_SHOW_HINTS=0"), errors.Join(err, prepareUpstream(steps))
	}
	bin := filepath.Join(c.Dir, "bin")
	e.variables = append(e.variables, "NOMAD_ADDR="+address, "NOMAD_TOKEN="+c.Token, "NO_PROXY=*")
	return e, errors.Join(
		err,
		os.Mkdir(bin, 0o755),
		os.WriteFile(filepath.Join(bin, "on"), []byte(script), 0o755),
		os.Symlink(steps.Nomad.Path, filepath.Join(bin, "nomad")),
		// The command itself is looked up on our own PATH.
		os.Setenv("PATH", bin+":"+os.Getenv("PATH")),
	)
}

// onScript writes "on". notice, if not empty, defines a function that tells recordScripts of a command.
func onScript(steps *step.Runner, notice string) (string, error) {
	script := "#!/bin/sh\nhost=$1\n[ $# -lt 2 ] && set -- \"$host\" /bin/sh\nshift\nPATH=" + host.BinDir + ":$PATH:/usr/sbin:/sbin\ncase $host in\n"
	for _, a := range steps.Cluster.Agents() {
		entrance, err := a.Host.(*host.Local).Entrance()
		if err != nil {
			return "", err
		}
		script += fmt.Sprintf("%s) enter() { %s \"$@\"; } ;;\n", a.Name, entrance)
	}
	script += "*) echo \"on: there is no host named '$host'\" >&2; exit 2 ;;\nesac\n"
	if notice == "" {
		return script + "enter \"$@\"\n", nil
	}
	return script + notice + "\nnotice begin $$ \"$host\" \"$@\"\nenter \"$@\"\nstatus=$?\nnotice end $$\nexit $status\n", nil
}

// ownFault matches a command that may cut a host off or freeze an agent, or a shell in which anything may be typed.
var ownFault = regexp.MustCompile(`\b(iptables|nft)\b.* (-A|-I|--append|--insert|add|insert) |\bip link set\b|-(SIG)?STOP\b|^\S*sh$`)

// recordScripts tells the history of each use of "on", since the invariants must know what was not Nomad's doing.
func recordScripts(steps *step.Runner, listener net.Listener) {
	ends := map[string]func(){}
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		line, _ := bufio.NewReader(conn).ReadString('\n') // what there is of it is enough
		switch words := strings.Fields(line); {
		case len(words) > 3 && words[0] == "begin":
			script := strings.Join(words[3:], " ")
			if ownFault.MatchString(script) {
				steps.Distrust(errors.New("a command on " + words[2] + " may have made a fault, and the invariants know only of those in a repro file"))
			}
			ends[words[1]] = steps.Cluster.Agent(words[2]).RecordScript(script)
		case len(words) == 2 && ends[words[1]] != nil:
			ends[words[1]]()
			delete(ends, words[1])
		}
		_ = conn.Close() // which lets the script go on
	}
}
