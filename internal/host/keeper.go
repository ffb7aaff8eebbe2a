package host

import (
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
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
	// Lease is how long a fault outlasts a harness that has fallen silent. One that dies ends it at once.
	Lease    = 30 * time.Second
	renewal  = 2 * time.Second
	patience = 2 * time.Minute
)

// keeper is our end of keeper.bash.
type keeper struct {
	requests io.WriteCloser
	answers  *bufio.Reader
	// complaints is what sudo or the shell had to say. It can be read once ended has returned.
	complaints bytes.Buffer
	ended      func() error
}

// exitStatus is the error of a request that was answered.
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
	k.answers, k.ended, session.Stderr = bufio.NewReader(answers), session.Wait, &k.complaints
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

// ask has the keeper run a command or one of its functions.
func (h *SSH) ask(command ...string) (string, error) {
	h.asking.Lock()
	defer h.asking.Unlock()
	if err := h.Err(); err != nil {
		return "", err
	}
	silence := time.AfterFunc(patience, func() { h.lose(fmt.Errorf("no answer for %s", patience)) })
	defer silence.Stop()
	output, status, err := h.keeper.exchange(words(command...))
	if err != nil {
		err = cmp.Or(h.keeper.ended(), errors.New("our shell there has ended"))
		if complaint := strings.TrimSpace(h.keeper.complaints.String()); complaint != "" {
			err = errors.New(complaint)
		}
		h.lose(err)
		return "", h.Err()
	}
	if status != 0 {
		return output, scriptFailed(h.spec.Name, command[0], output, exitStatus(status))
	}
	return output, nil
}

// tell is ask for a command whose output matters only if it fails.
func (h *SSH) tell(command ...string) error {
	_, err := h.ask(command...)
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

// renew keeps the keeper from giving us up.
func (h *SSH) renew() {
	for {
		select {
		case <-h.lost.Done():
			return
		case <-time.After(renewal):
			_ = h.tell("true") // a failure shows in Err
		}
	}
}
