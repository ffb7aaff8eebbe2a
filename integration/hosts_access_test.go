//go:build linux

package integration

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const wrongToken = "11111111-2222-3333-4444-555555555555"

// foreignSecrets makes those of another cluster, and an SSH key that no host knows.
func foreignSecrets(t *testing.T) string {
	dir := t.TempDir()
	succeed(t, exec.Command("sh", "../terraform/modules/nomad/scripts/secrets.sh", dir))
	succeed(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/ssh"))
	return dir
}

func (r *run) mustRefuse(want string) {
	r.t.Helper()
	must.Eq(r.t, 2, r.status())
	must.StrContains(r.t, r.output(), want)
	must.StrNotContains(r.t, r.output(), "\n")
	must.StrNotContains(r.t, r.output(), wrongToken)
	must.DirNotExists(r.t, r.out)
}

func (p *provisioned) testWrongInventory(t *testing.T) {
	type inv = inventory.Inventory
	foreign := foreignSecrets(t)
	for want, edit := range map[string]func(*inv){
		"api.address is https://":        func(i *inv) { i.API.Address = "https://" + p.host("s1").Address + ":1" },
		"refuses the token in api.token": func(i *inv) { i.API.Token = wrongToken },
		"does not go with api.ca_cert":   func(i *inv) { i.API.CACert = foreign + "/ca.pem" },
		"does not answer":                func(i *inv) { i.Hosts[1].SSH.Port = 2 },
		"with the key " + foreign:        func(i *inv) { i.Hosts[1].SSH.Key = foreign + "/ssh" },
		"is not a private SSH key":       func(i *inv) { i.Hosts[1].SSH.Key = foreign + "/ssh.pub" },
		"is not the one in host_key":     func(i *inv) { i.Hosts[1].SSH.HostKey = i.Hosts[0].SSH.HostKey },
		"has no key for":                 func(i *inv) { i.Hosts[1].SSH.HostKey, i.Hosts[1].SSH.KnownHosts = "", os.DevNull },
		"is not root: set ssh.sudo":      func(i *inv) { i.Hosts[1].SSH.Sudo = false },
		"as a server":                    func(i *inv) { i.Hosts[1].Role = inventory.Server },
		"should follow the log for ever": func(i *inv) { i.Hosts[1].Agent.Log = "cat /nowhere" },
		"its bastion: SSH at " + p.host("s1").Address + ":2": func(i *inv) {
			i.Hosts[1].SSH.Bastion = &inventory.Login{Host: i.Hosts[0].Address, Port: 2, HostKey: i.Hosts[0].SSH.HostKey}
		},
	} {
		newRun(t, command, "run", "--profile=core", "--inventory", p.edited(t, edit)).mustRefuse(want)
	}
	newRun(t, command, "run", "--profile=core", "--inventory", p.file, "--nomad", "1.6.3").mustRefuse("the cluster runs Nomad 1.11.3")
}

func (p *provisioned) testWrongVariable(t *testing.T) {
	foreign := foreignSecrets(t)
	for _, c := range []struct {
		variables []string
		want      string
	}{
		{[]string{"NOMAD_ADDR=" + p.host("s1").Address}, "NOMAD_ADDR is"},
		{[]string{"NOMAD_ADDR=https://" + p.host("s1").Address + ":1"}, "where no Nomad answers"},
		{[]string{"NOMAD_ADDR=http://" + p.host("s1").Address + ":4646"}, "use https://"},
		{[]string{"NOMAD_TOKEN=" + wrongToken}, "NOMAD_TOKEN"},
		{[]string{"NOMAD_TOKEN="}, "NOMAD_TOKEN"},
		{[]string{"NOMAD_CACERT=" + foreign + "/ca.pem"}, "does not go with NOMAD_CACERT"},
		{[]string{"NOMAD_CACERT=/nowhere"}, "NOMAD_CACERT: "},
		{[]string{"NOMAD_CLIENT_CERT=", "NOMAD_CLIENT_KEY="}, "refuses the client certificate in NOMAD_CLIENT_CERT"},
		{[]string{"NOMAD_CLIENT_CERT=" + foreign + "/cli.pem", "NOMAD_CLIENT_KEY=" + foreign + "/cli-key.pem"}, "refuses the client certificate"},
		{[]string{"NOMAD_CLIENT_KEY=" + foreign + "/cli-key.pem"}, "NOMAD_CLIENT_KEY: "},
		{[]string{"NOMAD_TLS_SERVER_NAME=example.com"}, "belongs in NOMAD_TLS_SERVER_NAME"},
		{[]string{"NOMAD_REGION=moon"}, "NOMAD_REGION"},
		{[]string{"NOMAD_NAMESPACE=nowhere"}, "NOMAD_NAMESPACE"},
	} {
		p.existing(newRun(t, command, "run", "--profile=core"), c.variables...).mustRefuse(c.want)
	}
}

// The only way in is through the server, whose packets the client then drops.
func (p *provisioned) testBastionIsSpared(t *testing.T) {
	pem, err := os.ReadFile(p.host("s1").SSH.Key)
	must.NoError(t, err)
	key, err := ssh.ParseRawPrivateKey(pem)
	must.NoError(t, err)
	keyring := agent.NewKeyring()
	must.NoError(t, keyring.Add(agent.AddedKey{PrivateKey: key}))
	socket, err := net.Listen("unix", filepath.Join(filepath.Dir(nomad), "agent"))
	must.NoError(t, err)
	defer socket.Close()
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go func() { _ = agent.ServeAgent(keyring, conn) }()
		}
	}()

	file := p.edited(t, func(inv *inventory.Inventory) {
		for i := range inv.Hosts {
			login := &inv.Hosts[i].SSH
			login.Key, login.HostKey, login.KnownHosts, login.Bastion = "", "", p.knownHosts, &inventory.Login{Host: p.host("s1").Address}
		}
	})
	r := newRun(t, command, "run", "--inventory", file, "--run", "/(pinned_job|one_way)$")
	r.Env = append(r.Env, "SSH_AUTH_SOCK="+socket.Addr().String())
	must.Zero(t, r.status())
	results := r.results()
	must.Eq(t, verdict.Pass, verdict.Worst(results.Results))
	must.Len(t, 2, results.Results)
	must.StrContains(t, succeed(t, exec.Command("sha256sum", nomad)), results.Nomad.SHA256+" ")
}
