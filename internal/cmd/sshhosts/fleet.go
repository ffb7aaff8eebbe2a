package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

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
	// atBoot is what survey found before anyone logged in.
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
	if err := h.WriteFile("authorized_keys", userKey); err != nil {
		return err
	}
	if err := h.WriteFile("boot.sh", []byte(bootScript)); err != nil {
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
	h.atBoot, err = h.survey(ctx)
	return err
}

// terraformVariables describes the hosts to terraform/hosts.
func (f *fleet) terraformVariables() []string {
	type entry struct {
		Address string `json:"address"`
		HostKey string `json:"host_key"`
	}
	var entries []entry
	for _, h := range f.hosts {
		entries = append(entries, entry{h.IP().String(), h.hostKey})
	}
	hosts, _ := json.Marshal(entries) // of strings alone, so it cannot fail
	return []string{"TF_VAR_hosts=" + string(hosts), "TF_VAR_ssh_user=" + user, "TF_VAR_ssh_key_file=" + f.keyFile, "TF_VAR_sudo=true"}
}
