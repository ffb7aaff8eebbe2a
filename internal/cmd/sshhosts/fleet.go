package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// user exists only on the hosts.
const user = "nomad-e2e"

//go:embed boot.sh
var bootScript string

// fleet is the hosts. They last as long as the sandbox does.
type fleet struct {
	keyFile string
	hosts   []*sshHost
}

type sshHost struct {
	*host.Local
	name, hostKey string
	// atBoot is the host's snapshot from before anyone logged in.
	atBoot []string
}

func newFleet(ctx context.Context, box *sandbox.Sandbox, count int) (*fleet, error) {
	f := &fleet{keyFile: filepath.Join(box.Dir, "id_ed25519")}
	keygen := exec.CommandContext(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", user, "-f", f.keyFile)
	if output, err := keygen.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("ssh-keygen: %w: %s", err, output)
	}
	userKey, err := os.ReadFile(f.keyFile + ".pub")
	if err != nil {
		return nil, err
	}
	network, err := box.NewSwitch()
	if err != nil {
		return nil, err
	}
	for i := range count {
		name := fmt.Sprint("host", i+1)
		h := &sshHost{name: name}
		if h.Local, err = host.NewLocal(box, network, name, filepath.Join(box.Dir, name)); err != nil {
			return nil, err
		}
		if err := h.boot(ctx, userKey); err != nil {
			return nil, err
		}
		f.hosts = append(f.hosts, h)
	}
	return f, nil
}

func (h *sshHost) boot(ctx context.Context, userKey []byte) error {
	if err := errors.Join(h.WriteFile("authorized_keys", userKey), h.WriteFile("boot.sh", []byte(bootScript))); err != nil {
		return err
	}
	if _, err := h.Run(ctx, "sh boot.sh", "LOGIN="+user); err != nil {
		return err
	}
	key, err := h.Run(ctx, "cut -d ' ' -f 1,2 host_ed25519.pub")
	if err != nil {
		return err
	}
	h.hostKey = strings.TrimSpace(key)
	h.atBoot, err = h.snapshot(ctx)
	return err
}

// terraformVariables describes the hosts to terraform/hosts.
func (f *fleet) terraformVariables() []string {
	var entries []map[string]string
	for _, h := range f.hosts {
		entries = append(entries, map[string]string{"address": h.IP().String(), "host_key": h.hostKey})
	}
	hosts, _ := json.Marshal(entries) // strings always marshal
	return []string{"TF_VAR_hosts=" + string(hosts), "TF_VAR_ssh_user=" + user, "TF_VAR_ssh_key_file=" + f.keyFile, "TF_VAR_sudo=true"}
}

//go:embed survey.sh
var surveyScript string

// lingerLimit allows for an SSH session's processes, which end shortly after its client does.
const lingerLimit = 3 * time.Second

// snapshot lists what an installation could leave on the host, one thing on each line.
func (h *sshHost) snapshot(ctx context.Context) ([]string, error) {
	output, err := h.Run(ctx, `eval "$SURVEY"`, "SURVEY="+surveyScript)
	return strings.Split(strings.TrimSpace(output), "\n"), err
}

// checkClean fails if a host has anything that it did not have at boot.
func (f *fleet) checkClean(ctx context.Context) (errs error) {
	deadline := time.Now().Add(lingerLimit)
	for _, h := range f.hosts {
		errs = errors.Join(errs, h.awaitClean(ctx, deadline))
	}
	return errs
}

func (h *sshHost) awaitClean(ctx context.Context, deadline time.Time) error {
	for ; ; time.Sleep(50 * time.Millisecond) {
		now, err := h.snapshot(ctx)
		left := slices.DeleteFunc(now, func(line string) bool { return slices.Contains(h.atBoot, line) })
		if err != nil || len(left) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("left on %s (%s):\n  %s", h.name, h.IP(), strings.Join(left, "\n  "))
		}
	}
}
