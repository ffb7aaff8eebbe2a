package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// relay is a program on this machine that runs iptables on a host, over the
// connection that we have. go-iptables can only run programs, and the ssh command
// would have to be told all about the login again.
type relay struct{ program string }

// The firewall makes one call at a time. Ctrl-C must not leave one half made.
const relayScript = `trap '' INT HUP TERM
printf '%s\0' "$@" >"$0.request"
{ read -r status; [ "$status" = 0 ] || exec >&2; cat; exit "$status"; } <"$0.answer"
`

func (r *relay) open(call func(command ...string) (string, error)) (string, error) {
	if r.program != "" {
		return r.program, nil
	}
	dir, err := os.MkdirTemp("", "nomad-e2e-relay-")
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, "iptables")
	if err := errors.Join(syscall.Mkfifo(program+".request", 0o600), syscall.Mkfifo(program+".answer", 0o600), writeProgram(program, relayScript)); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	r.program = program
	go func() {
		for {
			request, err := os.ReadFile(program + ".request")
			if err != nil || len(request) == 0 {
				return
			}
			output, err := call(append([]string{"iptables"}, splitNUL(request)...)...)
			var status exitStatus
			if err != nil && !errors.As(err, &status) {
				output, status = err.Error(), 255
			}
			_ = os.WriteFile(program+".answer", fmt.Appendf(nil, "%d\n%s", int(status), output), 0) // the program then fails
		}
	}()
	return program, nil
}

func (r *relay) close() error {
	if r.program == "" {
		return nil
	}
	// An empty request ends the loop.
	if pipe, err := os.OpenFile(r.program+".request", os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
		defer pipe.Close()
	}
	return os.RemoveAll(filepath.Dir(r.program))
}
