package host

import (
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

//go:embed keeper.bash
var keeperScript string

// StateDir holds our own files on a provisioned host.
const StateDir = "/run/nomad-e2e"

const (
	// Lease is how long a host keeps our faults once the harness is silent. If it exits, they end at once.
	Lease          = 30 * time.Second
	renewInterval  = 2 * time.Second
	requestTimeout = 2 * time.Minute
)

// keeper is the client of keeper.bash, a root shell on the host that undoes our faults when we disconnect.
type keeper struct {
	requests io.WriteCloser
	answers  *bufio.Reader
	// stderr is the error output of sudo or the shell. Read it only after wait has returned.
	stderr bytes.Buffer
	wait   func() error
}

// exitStatus is the error of a request that ran and failed.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }

func (h *SSH) startKeeper() error {
	session, err := h.client.NewSession()
	if err != nil {
		return err
	}
	k := &h.keeper
	answers, err := session.StdoutPipe()
	if err != nil {
		return err
	}
	if k.requests, err = session.StdinPipe(); err != nil {
		return err
	}
	k.answers, k.wait, session.Stderr = bufio.NewReader(answers), session.Wait, &k.stderr
	// The script comes as input, which keeps it out of sudo's log.
	if err := session.Start(h.asRoot("bash", "-c", `IFS= read -r -d "" script && eval "$script"`)); err != nil {
		return err
	}
	var script strings.Builder
	for name, value := range map[string]string{
		"start": h.spec.Agent.Start, "stop": h.spec.Agent.Stop, "config_dir": h.spec.Agent.ConfigDir, "state": StateDir,
		"table": table, "chain": chain, "http_port": strconv.Itoa(HTTPPort), "lease": fmt.Sprint(Lease.Seconds()),
	} {
		fmt.Fprintf(&script, "%s=%s\n", name, wording.Quote(value))
	}
	// If this fails, so does the first request, which says why.
	_, _ = io.WriteString(k.requests, script.String()+keeperScript+"serve\x00")
	return nil
}

// call has the keeper run a command or one of its functions.
func (h *SSH) call(command ...string) (string, error) {
	h.requestMu.Lock()
	defer h.requestMu.Unlock()
	if err := h.Err(); err != nil {
		return "", err
	}
	timeout := time.AfterFunc(requestTimeout, func() { h.lose(fmt.Errorf("no answer for %s", requestTimeout)) })
	defer timeout.Stop()
	output, status, err := h.keeper.exchange(shellJoin(command...))
	if err != nil {
		err = cmp.Or(h.keeper.wait(), errors.New("our shell there has ended"))
		if message := strings.TrimSpace(h.keeper.stderr.String()); message != "" {
			err = errors.New(message)
		}
		h.lose(err)
		return "", h.Err()
	}
	if status != 0 {
		return output, scriptFailed(h.spec.Name, command[0], output, exitStatus(status))
	}
	return output, nil
}

// do is call for a command whose output matters only if it fails.
func (h *SSH) do(command ...string) error {
	_, err := h.call(command...)
	return err
}

func (k *keeper) exchange(request string) (output string, status int, err error) {
	if _, err := io.WriteString(k.requests, request+"\x00"); err != nil {
		return "", 0, err
	}
	if output, err = k.answers.ReadString(0); err != nil {
		return "", 0, err
	}
	_, err = fmt.Fscanln(k.answers, &status)
	return strings.TrimSuffix(output, "\x00"), status, err
}

// renew sends keep-alives, so that the Lease does not expire.
func (h *SSH) renew() {
	for h.Err() == nil {
		time.Sleep(renewInterval)
		_ = h.do("true") // a failure shows in Err
	}
}

// remoteProc is a /proc that the keeper reads for us.
type remoteProc struct{ host *SSH }

func (r remoteProc) pids() ([]int, error) {
	paths, err := r.host.call("tasks")
	return parsePIDs(strings.FieldsFunc(paths, func(c rune) bool { return c == '/' || c == '\n' })), err
}

func (r remoteProc) identify(pid int) (process *Process, decided bool) {
	answer, err := r.host.call("inspect", strconv.Itoa(pid))
	var files [][]byte
	for line := range strings.Lines(answer) {
		content, _ := base64.StdEncoding.DecodeString(line) // only an answer with an error holds anything else
		files = append(files, content)
	}
	if err != nil || len(files) != 4 || len(files[2]) == 0 {
		return nil, false
	}
	if !startsTasks(files[0]) {
		return nil, true
	}
	return newProcess(pid, files[1], parseEnviron(files[2]), files[3]), true
}

func (remoteProc) alive(int) bool { return true }
